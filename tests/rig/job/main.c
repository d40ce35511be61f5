/* nccl-job: starts the ranks' processes and supervises them. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "rank.h"

/* Set only for ranks, which is how they know that they are not the launcher. */
#define BOARD_FD_VARIABLE "NCCL_JOB_BOARD_FD"

static struct board *map_board(int fd)
{
	struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (board == MAP_FAILED)
		fail("mmap: %m");
	return board;
}

static void set_number(const char *variable, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	setenv(variable, text, 1);
}

/* Ranks are exec'd, so each has its own address layout and environment as under torchrun. */
static pid_t spawn_process(char **argv, int process, int board_fd)
{
	pid_t launcher = getpid(), pid = fork();

	if (pid < 0)
		fail("fork: %m");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	set_number("RANK", process);
	set_number(BOARD_FD_VARIABLE, board_fd);
	if (getppid() == launcher)
		execv("/proc/self/exe", argv);
	_exit(1);
}

/* Waits up to 10 ms for input; true once a whole line or EOF has been read. */
static bool line_arrived(void)
{
	char byte;

	while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 10) > 0)
		if (read(STDIN_FILENO, &byte, 1) != 1 || byte == '\n')
			return true;
	return false;
}

/* Runs the gates. Returns the first failure; exiting then kills the other ranks. */
static int supervise(const struct options *options, struct board *board)
{
	static const char *const announcements[GATES] = { "started", "loaded", "ready", "done" };
	enum gate gate = STARTED;
	bool announced = false;
	int status;

	for (int alive = options->ranks / options->ranks_per_process; alive;) {
		while (gate < GATES && board->open[gate])
			gate++;
		if (waitpid(-1, &status, gate < GATES ? WNOHANG : 0) > 0) {
			if (status)
				return WIFEXITED(status) ? WEXITSTATUS(status)
							 : 128 + WTERMSIG(status);
			alive--;
		} else if (gate == GATES || board->arrivals[gate] < options->ranks) {
			usleep(10000);
		} else if (!announced) {
			puts(announcements[gate]);
			announced = true;
		} else if (line_arrived()) {
			board->open[gate] = true;
			announced = false;
		}
	}
	return 0;
}

/* As one of the processes that another launcher starts. */
static void run_launched(const struct options *options)
{
	const char *process = getenv("RANK") ?: getenv("SLURM_PROCID");
	int fd = open(options->board_file, O_RDWR | O_CREAT, 0600);

	if (!process)
		fail("--board needs RANK or SLURM_PROCID");
	if (fd < 0 || ftruncate(fd, sizeof(struct board)))
		fail("%s: %m", options->board_file);

	struct board *board = map_board(fd);

	for (enum gate gate = 0; gate < GATES; gate++)
		board->open[gate] = true;
	run_process(options, board, atoi(process));
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	const char *own_rank = getenv("RANK"), *inherited_fd = getenv(BOARD_FD_VARIABLE);

	setlinebuf(stdout);
	if (options.board_file) {
		run_launched(&options);
		return 0;
	}
	if (own_rank && inherited_fd) {
		prctl(PR_SET_NAME, "nccl-rank");
		run_process(&options, map_board(atoi(inherited_fd)), atoi(own_rank));
		return 0;
	}

	int fd = memfd_create("nccl-job", 0);

	if (fd < 0 || ftruncate(fd, sizeof(struct board)))
		fail("memfd: %m");

	struct board *board = map_board(fd);
	pid_t pid = 0;

	board->open[STARTED] = !options.load_late;
	board->open[LOADED] = !options.join_late;
	board->open[READY] = board->open[DONE] = !options.gate;
	for (int rank = 0; rank < options.ranks; rank++) {
		if (rank % options.ranks_per_process == 0)
			pid = spawn_process(argv, rank / options.ranks_per_process, fd);
		printf("rank %d pid %d\n", rank, pid);
	}
	return supervise(&options, board);
}
