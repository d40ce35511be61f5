#include "options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "../cpugpu/cpugpu.h"
#include "fail.h"
#include "nccl.h"

enum { MAX_RANKS = 64 };

static const char usage[] =
	"usage: nccl-job --lib LIBNCCL [options]\n"
	"  --symbols FILE       the original of a stripped or otherwise altered LIBNCCL\n"
	"  --ranks N            ranks in all (2)\n"
	"  --ranks-per-process N  as threads; RANK in the environment numbers the process (1)\n"
	"  --ranks-per-host N   ranks on one host share memory and need no proxy\n"
	"                       (those of one process)\n"
	"  --board FILE         be only the process that RANK or SLURM_PROCID numbers, and meet\n"
	"                       the others through this new file; there are no gates\n"
	"  --op A,B,...         allreduce (default), allgather, reducescatter, broadcast,\n"
	"                       reduce; sendrecv and alltoall, made of ncclSend and ncclRecv;\n"
	"                       nccl-alltoall, nccl-gather and nccl-scatter (NCCL 2.28 and later)\n"
	"  --size BYTES         of the count passed to NCCL; K, M, G (1M)\n"
	"  --dtype NAME         float32 (default), bfloat16, float16, float64, int64, int32, int8\n"
	"  --root RANK          of the ops that have one, modulo the communicator's size (0)\n"
	"  --count N            repeats of the op list in each iteration (1)\n"
	"  --group              put each iteration in one ncclGroupStart/End\n"
	"  --split N            also run each iteration on one of N ncclCommSplit parts\n"
	"  --split-share        the parts share their parent's resources\n"
	"  --sync-each          wait for the GPU after each communicator's ops\n"
	"  --graph              after the warm-up and the \"ready\" gate, capture one iteration "
	"in\n"
	"                       a CUDA graph; each iteration is then a replay\n"
	"  --graph-early        the same, but capture before that gate\n"
	"  --graph-mixed        like --graph, but every other iteration makes its calls anew\n"
	"  --init HOW           rank (default), config or scalable (NCCL 2.23 and later):\n"
	"                       which ncclCommInitRank function the ranks join with\n"
	"  --nonblocking        poll for the end of that and of the split; runs no op, and\n"
	"                       needs --init config or scalable\n"
	"  --group-init         put each of the two in an ncclGroupStart/End\n"
	"  --time-init          print when each of the two began and ended (CLOCK_MONOTONIC)\n"
	"  --late-init RANK     joins --delay-ms MS after the others have begun to\n"
	"  --late-split RANK    the same for the split\n"
	"  --skip-init RANK     never joins\n"
	"  --iters N            0 runs forever (5)\n"
	"  --warmup N           unreported iterations that come first (0)\n"
	"  --pause-ms MS        sleep after each iteration\n"
	"  --compute-ms MS      GPU work queued ahead of each iteration; the host does not wait\n"
	"  --slow-gpu RANK      launches on time, but its GPU work takes --delay-ms MS longer\n"
	"  --straggler RANK     starts iterations --delay-ms MS late (100)\n"
	"  --hang RANK          stops calling NCCL\n"
	"  --mismatch RANK      calls a different op, or passes a smaller --mismatch-size BYTES,\n"
	"                       another --mismatch-dtype NAME or another --mismatch-root RANK\n"
	"  --reorder RANK       runs on its part of the split before it runs on all ranks\n"
	"  --at K               first iteration that these five faults affect (0)\n"
	"  --decline-sends N    use a network that declines each send until its receive is\n"
	"                       posted, as InfiniBand does, and then N times more\n"
	"  --abort-ms MS        ncclCommAbort and exit 3 if an iteration takes longer\n"
	"  --load-late          print \"started\" and wait for a line or EOF on stdin before\n"
	"                       the ranks load LIBNCCL\n"
	"  --join-late          the same with \"loaded\", before they make a communicator\n"
	"  --gate               print \"ready\" before and \"done\" after the iterations,\n"
	"                       each time waiting for a line or EOF on stdin\n"
	"  --oracle DIR         log the GPU's account to DIR/fifo.PID.jsonl and, from\n"
	"                       NCCL 2.23, the oracle plugin's to DIR/oracle.PID.jsonl\n"
	"  --account DIR        log the GPU's account alone, and load no plugin\n"
	"  --check              verify the results; ops that reduce need float32\n"
	"  --quiet              do not report iterations\n";

const char *const op_names[OPS] = {
	[ALL_REDUCE] = "allreduce",
	[ALL_GATHER] = "allgather",
	[REDUCE_SCATTER] = "reducescatter",
	[BROADCAST] = "broadcast",
	[REDUCE] = "reduce",
	[SEND_RECV] = "sendrecv",
	[ALL_TO_ALL] = "alltoall",
	[NCCL_ALL_TO_ALL] = "nccl-alltoall",
	[NCCL_GATHER] = "nccl-gather",
	[NCCL_SCATTER] = "nccl-scatter",
};

static const struct dtype dtypes[] = {
	{ "float32", NCCL_FLOAT32, 4 }, { "bfloat16", NCCL_BFLOAT16, 2 },
	{ "float16", NCCL_FLOAT16, 2 }, { "float64", NCCL_FLOAT64, 8 },
	{ "int64", NCCL_INT64, 8 },	{ "int32", NCCL_INT32, 4 },
	{ "int8", NCCL_INT8, 1 },
};

__attribute__((format(printf, 1, 2))) static _Noreturn void reject(const char *format, ...)
{
	char reason[512];
	va_list values;

	va_start(values, format);
	vsnprintf(reason, sizeof(reason), format, values);
	va_end(values);
	fprintf(stderr, "nccl-job: %s (see --help)\n", reason);
	exit(EXIT_USAGE);
}

static long parse_number(const char *text)
{
	static const char suffixes[] = "KMG";
	char *end;
	long value = strtol(text, &end, 10);
	const char *suffix = *end ? strchr(suffixes, *end) : NULL;

	if (end == text || value < 0 || value > 1L << 32 || end[suffix != NULL])
		reject("bad number: %s", text);
	return suffix ? value << 10 * (suffix - suffixes + 1) : value;
}

static const struct dtype *parse_dtype(const char *name)
{
	for (size_t i = 0; i < sizeof(dtypes) / sizeof(*dtypes); i++)
		if (!strcmp(name, dtypes[i].name))
			return &dtypes[i];
	reject("bad dtype: %s", name);
}

static enum init parse_init(const char *name)
{
	static const char *const names[INITS] = { "rank", "config", "scalable" };

	for (enum init init = 0; init < INITS; init++)
		if (!strcmp(name, names[init]))
			return init;
	reject("bad --init: %s", name);
}

static void parse_ops(struct options *options, const char *text)
{
	char *copy = strdup(text), *rest = copy;

	options->nops = 0;
	for (char *name; (name = strsep(&rest, ","));) {
		enum op op = 0;

		while (op < OPS && strcmp(name, op_names[op]) != 0)
			op++;
		if (op == OPS || options->nops == MAX_OPS)
			reject("bad op list: %s", text);
		options->ops[options->nops++] = op;
	}
	free(copy);
}

static bool any_op_reduces(const struct options *options)
{
	for (const enum op *op = options->ops; op < options->ops + options->nops; op++)
		if (*op == ALL_REDUCE || *op == REDUCE_SCATTER || *op == REDUCE)
			return true;
	return false;
}

static void validate(const struct options *o)
{
	if (!o->library)
		reject("--lib is required");
	if (o->oracle_dir && access(o->oracle_dir, W_OK))
		reject("cannot write to %s", o->oracle_dir);
	if (o->ranks < 1 || o->ranks > MAX_RANKS || o->ranks_per_host < 1 ||
	    o->ranks_per_host > CPUGPU_DEVICES || o->ranks_per_process < 1)
		reject("too few or too many ranks");
	if (o->ranks % o->ranks_per_process || o->ranks_per_host % o->ranks_per_process)
		reject("--ranks-per-process must divide --ranks and --ranks-per-host");
	if (o->straggler >= o->ranks || o->slow_gpu >= o->ranks || o->hang >= o->ranks ||
	    o->mismatch >= o->ranks || o->late_init >= o->ranks || o->late_split >= o->ranks ||
	    o->skip_init >= o->ranks || o->reorder >= o->ranks)
		reject("a fault names a rank that does not exist");
	if (o->size % o->dtype->bytes || o->mismatch_size % o->dtype->bytes)
		reject("sizes of %s must be multiples of %zu", o->dtype->name, o->dtype->bytes);
	if (!o->count)
		reject("--count must be at least 1");
	if (o->mismatch_size > o->size)
		reject("--mismatch-size must not exceed --size");
	if (o->mismatch_dtype && o->mismatch_dtype->bytes > o->dtype->bytes)
		reject("--mismatch-dtype must not be wider than --dtype");
	if ((o->split_share || o->reorder != NOBODY) && !o->split)
		reject("--split-share and --reorder need --split");
	if (o->graph && o->sync_each)
		reject("a graph cannot hold the waits of --sync-each");
	if (o->graph && o->at && (o->mismatch != NOBODY || o->reorder != NOBODY))
		reject("a graph's calls cannot change --at a later iteration");
	if (o->nonblocking && o->init == INIT_RANK)
		reject("--nonblocking needs --init config or scalable");
	if (o->check && o->dtype->nccl_type != NCCL_FLOAT32 && any_op_reduces(o))
		reject("--check cannot verify %s sums: only float32 is computed", o->dtype->name);
}

struct options parse_options(int argc, char **argv)
{
	struct options o = {
		.size = 1 << 20,
		.count = 1,
		.iterations = 5,
		.ranks = 2,
		.ranks_per_host = -1,
		.ranks_per_process = 1,
		.straggler = NOBODY,
		.slow_gpu = NOBODY,
		.delay_ms = 100,
		.hang = NOBODY,
		.mismatch = NOBODY,
		.mismatch_root = NOBODY,
		.reorder = NOBODY,
		.late_init = NOBODY,
		.late_split = NOBODY,
		.skip_init = NOBODY,
		.decline_sends = -1,
	};
	const char *ops = op_names[ALL_REDUCE], *dtype = dtypes[0].name, *init = "rank";
	const char *mismatch_dtype = NULL;
	bool help = false;
	const struct setting {
		const char *name, **text;
		long *number;
		bool *flag;
	} settings[] = {
		{ "lib", .text = &o.library },
		{ "symbols", .text = &o.symbols },
		{ "account", .text = &o.account_dir },
		{ "board", .text = &o.board_file },
		{ "oracle", .text = &o.oracle_dir },
		{ "op", .text = &ops },
		{ "dtype", .text = &dtype },
		{ "init", .text = &init },
		{ "ranks", .number = &o.ranks },
		{ "ranks-per-host", .number = &o.ranks_per_host },
		{ "ranks-per-process", .number = &o.ranks_per_process },
		{ "size", .number = &o.size },
		{ "root", .number = &o.root },
		{ "count", .number = &o.count },
		{ "split", .number = &o.split },
		{ "iters", .number = &o.iterations },
		{ "warmup", .number = &o.warmup },
		{ "pause-ms", .number = &o.pause_ms },
		{ "straggler", .number = &o.straggler },
		{ "delay-ms", .number = &o.delay_ms },
		{ "hang", .number = &o.hang },
		{ "mismatch", .number = &o.mismatch },
		{ "mismatch-size", .number = &o.mismatch_size },
		{ "mismatch-root", .number = &o.mismatch_root },
		{ "mismatch-dtype", .text = &mismatch_dtype },
		{ "reorder", .number = &o.reorder },
		{ "at", .number = &o.at },
		{ "decline-sends", .number = &o.decline_sends },
		{ "abort-ms", .number = &o.abort_ms },
		{ "compute-ms", .number = &o.compute_ms },
		{ "slow-gpu", .number = &o.slow_gpu },
		{ "late-init", .number = &o.late_init },
		{ "late-split", .number = &o.late_split },
		{ "skip-init", .number = &o.skip_init },
		{ "nonblocking", .flag = &o.nonblocking },
		{ "group-init", .flag = &o.group_init },
		{ "time-init", .flag = &o.time_init },
		{ "graph", .flag = &o.graph },
		{ "graph-early", .flag = &o.graph_early },
		{ "graph-mixed", .flag = &o.graph_mixed },
		{ "group", .flag = &o.group },
		{ "split-share", .flag = &o.split_share },
		{ "sync-each", .flag = &o.sync_each },
		{ "load-late", .flag = &o.load_late },
		{ "join-late", .flag = &o.join_late },
		{ "gate", .flag = &o.gate },
		{ "check", .flag = &o.check },
		{ "quiet", .flag = &o.quiet },
		{ "help", .flag = &help },
	};
	enum { SETTINGS = sizeof(settings) / sizeof(*settings) };
	struct option table[SETTINGS + 1] = { 0 };

	for (int i = 0; i < SETTINGS; i++)
		table[i] = (struct option){ settings[i].name, !settings[i].flag, NULL, i };
	for (int i; (i = getopt_long(argc, argv, "", table, NULL)) != -1;) {
		if (i == '?') {
			fputs(usage, stderr);
			exit(EXIT_USAGE);
		}
		if (settings[i].text)
			*settings[i].text = optarg;
		else if (settings[i].flag)
			*settings[i].flag = true;
		else
			*settings[i].number = parse_number(optarg);
	}
	if (help) {
		fputs(usage, stdout);
		exit(0);
	}
	if (optind < argc)
		reject("unexpected argument: %s", argv[optind]);
	if (o.ranks_per_host < 0)
		o.ranks_per_host = o.ranks_per_process;
	o.graph |= o.graph_early || o.graph_mixed;
	parse_ops(&o, ops);
	o.dtype = parse_dtype(dtype);
	o.mismatch_dtype = mismatch_dtype ? parse_dtype(mismatch_dtype) : NULL;
	o.init = parse_init(init);
	validate(&o);
	return o;
}
