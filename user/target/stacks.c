/*
 * All of this happens in a child. It copies the stacks, opens the files that they point into, gives
 * up its rights, and only then parses those files, which another user controls.
 */
#include "target/stacks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/confine.h"

enum { MOST_THREADS = 4096, MOST_FRAMES = 1024, STACK_BYTES = 1 << 20, DATA_BYTES = 64 << 20 };
enum { MOST_CPU_S = 3 };

/* Only the pages that are used come to exist. */
struct shared {
	size_t count;
	bool listed_all;
	struct thread_stack threads[MOST_THREADS];
	uint8_t data[DATA_BYTES];
};

struct code_file {
	int fd; /* 0 until a stack points into it */
	bool is_parsed;
	struct binary binary;
	Dwarf_CFI *tables;
	uint64_t shift;
};

struct child {
	struct stack_request request;
	struct shared *shared;
	mapping_list mappings;
	struct code_file *files; /* by mapping */
};

static void restrain(struct process *process, pid_t parent)
{
	sigset_t all;

	/* Ctrl-Z must not stop this while it has a thread paused. */
	sigfillset(&all);
	sigdelset(&all, SIGALRM);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGALRM, SIG_DFL);
	signal(SIGCHLD, SIG_DFL);
	confine(&process->directory, 1, MOST_CPU_S);
	process->directory = 0;
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
}

static void copy_threads(const struct child *child)
{
	region_list regions = { 0 };
	struct thread_source source = { child->request.process, &regions, child->request.may_pause,
					child->request.may_sample };
	struct shared *shared = child->shared;
	pid_list tids = { 0 };
	size_t used = 0;

	threads_list(source.process, &tids);
	memory_list_regions(source.process, &regions);
	for (size_t i = 0; i < MIN(tids.count, MOST_THREADS); i++) {
		struct thread_stack *thread = &shared->threads[shared->count];

		thread->data_at = used;
		thread->copy = thread_copy(&source, tids.items[i], shared->data + used,
					   MIN(STACK_BYTES, DATA_BYTES - used));
		used += thread->copy.bytes & ~(sizeof(uint64_t) - 1);
		shared->count += !thread->copy.gone;
	}
	shared->listed_all = tids.count && tids.count <= MOST_THREADS;
	free(regions.items);
	free(tids.items);
}

static int compare_mapping(const void *key, const void *item)
{
	const struct mapping *mapping = item;
	uint64_t address = *(const uint64_t *)key;

	return (address >= mapping->end) - (address < mapping->start);
}

static const struct mapping *mapping_at(const struct child *child, uint64_t address)
{
	if (!child->mappings.count)
		return NULL;
	return bsearch(&address, child->mappings.items, child->mappings.count,
		       sizeof(struct mapping), compare_mapping);
}

/* Closes `path_fd`. Merely opening a device can act on it, so only a regular file is opened. */
static int reopen(int path_fd)
{
	struct stat status;
	char path[32];
	int fd = -1;

	if (path_fd < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	if (!fstat(path_fd, &status) && S_ISREG(status.st_mode))
		fd = open(path, O_RDONLY | O_NONBLOCK);
	close(path_fd);
	return fd;
}

static void open_file_at(const struct child *child, uint64_t address)
{
	const struct mapping *mapping = mapping_at(child, address);
	struct code_file *file = mapping ? &child->files[mapping - child->mappings.items] : NULL;

	if (file && !file->fd)
		file->fd = reopen(process_open_mapping(child->request.process, mapping));
}

static struct stack_copy data_of(const struct shared *shared, const struct thread_stack *thread)
{
	size_t at = MIN(thread->data_at, DATA_BYTES);

	return (struct stack_copy){ thread->copy.registers.values[machine_stack_register],
				    shared->data + at, MIN(thread->copy.bytes, DATA_BYTES - at) };
}

static void open_files(struct child *child)
{
	process_list_code(child->request.process, &child->mappings);
	child->files = must(calloc(child->mappings.count + 1, sizeof(*child->files)));
	for (size_t i = 0; i < child->shared->count; i++) {
		const struct thread_stack *thread = &child->shared->threads[i];
		struct stack_copy stack = data_of(child->shared, thread);
		uint64_t word = thread->copy.registers.pc, at = stack.address;

		do
			open_file_at(child, word);
		while (stack_copy_read(&stack, at, sizeof(word), &word) && (at += sizeof(word)));
	}
}

/* Or NULL. `address` becomes the file's own. */
static const struct code_file *file_at(const struct child *child, uint64_t *address)
{
	const struct mapping *mapping = mapping_at(child, *address);
	struct code_file *file = mapping ? &child->files[mapping - child->mappings.items] : NULL;

	if (!file || file->fd <= 0)
		return NULL;
	if (!file->is_parsed) {
		elf_version(EV_CURRENT);
		file->binary = (struct binary){ file->fd,
						.elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL) };
		file->tables = dwarf_getcfi_elf(file->binary.elf);
		file->shift = binary_code_shift(&file->binary);
		file->is_parsed = true;
	}
	*address += mapping->file_offset - mapping->start + file->shift;
	return file;
}

static void recover_arguments(const struct code_file *file, const struct landmark *landmark,
			      uint64_t return_address, const struct stack_copy *stack,
			      const struct registers *registers, struct sighting *sighting)
{
	struct symbol function = { "", landmark->file_offset + file->shift, landmark->bytes, NULL };
	struct argument_place places[MOST_ARGUMENTS];
	uint64_t available;

	function.bytes = binary_bytes_at(&file->binary, function.address, &available);
	if (landmark->is_continued || available < function.size)
		return;
	machine_place_arguments(&file->binary, &function, return_address, places);
	for (size_t i = 0; i < MOST_ARGUMENTS; i++) {
		const struct argument_place *place = &places[i];
		uint64_t *value = &sighting->arguments[i];

		if (place->kind == IN_REGISTER && registers->known >> place->at & 1)
			memcpy(value, &registers->values[place->at], place->bytes);
		else if (place->kind != ON_STACK ||
			 !stack_copy_read(stack, sighting->canonical + place->at, place->bytes,
					  value))
			continue;
		sighting->argument_bytes[i] = place->bytes;
	}
}

/* The outermost frames matter most, so the innermost makes room. */
static struct sighting *next_sighting(struct thread_stack *thread)
{
	if (thread->sighting_count == MOST_SIGHTINGS)
		memmove(thread->sightings, thread->sightings + 1,
			--thread->sighting_count * sizeof(*thread->sightings));
	return &thread->sightings[thread->sighting_count++];
}

static void hold(struct thread_stack *thread, const struct registers *registers, size_t *count)
{
	for (uint32_t left = registers->known & machine_preserved_registers; left;
	     left &= left - 1) {
		uint64_t value = registers->values[__builtin_ctz(left)];
		size_t i = 0;

		while (i < *count && thread->held[i] != value)
			i++;
		if (i == *count && i < MOST_HELD)
			thread->held[(*count)++] = value;
	}
}

static void unwind(const struct child *child, struct thread_stack *thread)
{
	struct stack_copy stack = data_of(child->shared, thread);
	struct registers caller = thread->copy.registers;
	enum unwound outcome = UNWOUND_CALLER;
	bool was_interrupted = true;
	size_t held_count = 0;

	for (int depth = 0; outcome == UNWOUND_CALLER && depth < MOST_FRAMES; depth++) {
		const struct registers own = caller;
		/* A return address can be the first of the next function. */
		uint64_t pc = own.pc - !was_interrupted, address = pc;
		const struct code_file *file = file_at(child, &address);

		if (!file)
			return;
		hold(thread, &own, &held_count);
		outcome = unwind_step(file->tables, address, &stack, &caller, &was_interrupted);
		for (size_t i = 0; outcome == UNWOUND_CALLER && i < child->request.set_count; i++) {
			const struct landmark_set *set = &child->request.sets[i];
			const struct landmark *landmark =
				pc - set->code_base == address - file->shift
					? landmarks_find(set->landmarks, pc - set->code_base)
					: NULL;

			if (!landmark)
				continue;

			struct sighting sighting = { i,
						     landmark - set->landmarks->items,
						     own.pc,
						     caller.values[machine_stack_register],
						     .caller = caller,
						     .held_count = held_count };

			if (pc != own.pc)
				recover_arguments(file, landmark, address + 1, &stack, &own,
						  &sighting);
			*next_sighting(thread) = sighting;
		}
	}
	thread->is_whole = outcome == UNWOUND_ALL;
}

static void run_child(struct stack_request request, struct shared *shared, pid_t parent)
{
	struct process process = *request.process;
	struct child child = { request, shared, { 0 }, NULL };

	child.request.process = &process;
	restrain(&process, parent);
	copy_threads(&child);
	open_files(&child);
	close(process.directory);
	confine_leave_root();
	for (size_t i = 0; i < shared->count; i++)
		if (shared->threads[i].copy.copied)
			unwind(&child, &shared->threads[i]);
	_exit(EXIT_SUCCESS);
}

/* The child may have crashed, or worse. */
static void check(const struct stack_request *request, struct thread_stack *thread)
{
	size_t count = MIN(thread->sighting_count, MOST_SIGHTINGS);

	thread->sighting_count = 0;
	for (struct sighting *sighting = thread->sightings; sighting < thread->sightings + count;
	     sighting++) {
		if (sighting->set >= request->set_count || sighting->landmark >= MOST_LANDMARKS ||
		    sighting->held_count > MOST_HELD)
			return;
		thread->sighting_count++;
	}
}

struct stacks stacks_read(struct stack_request request)
{
	struct shared *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	pid_t parent = getpid();

	if (shared == MAP_FAILED)
		return (struct stacks){ 0 };

	pid_t child = fork();

	if (!child)
		run_child(request, shared, parent);
	while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;

	struct stacks stacks = { shared->threads, MIN(shared->count, MOST_THREADS),
				 shared->listed_all, shared };

	for (size_t i = 0; i < stacks.count; i++)
		check(&request, &stacks.threads[i]);
	return stacks;
}

struct stack_copy stacks_data(const struct stacks *stacks, const struct thread_stack *thread)
{
	return data_of(stacks->shared, thread);
}

bool stacks_copied_all(const struct stacks *stacks)
{
	for (size_t i = 0; i < stacks->count; i++)
		if (!stacks->threads[i].copy.copied)
			return false;
	return stacks->listed_all;
}

void stacks_free(struct stacks *stacks)
{
	if (stacks->shared)
		munmap(stacks->shared, sizeof(struct shared));
	*stacks = (struct stacks){ 0 };
}
