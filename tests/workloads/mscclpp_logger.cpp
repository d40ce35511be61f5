/* A logger with MSCCL++'s symbol. It prints each line by the C library, if LOGGER_PRINTS is set. */
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>

/* commbpf knows MSCCL++ by the functions that it traces. */
namespace mscclpp
{
struct TcpBootstrap {
	void barrier();
};

void TcpBootstrap::barrier()
{
}
} // namespace mscclpp

enum mscclppDebugLogLevel { NONE, VERSION, WARN, INFO };
enum { INIT = 1, NET = 16, EXECUTOR = 1024, PAGE = 4096 };

static bool prints = getenv("LOGGER_PRINTS");

__attribute__((noinline)) void mscclppDebugLog(mscclppDebugLogLevel level, unsigned long flags,
					       const char *where, int line, const char *format, ...)
{
	if (!prints)
		return;

	va_list values;

	va_start(values, format);
	printf("LOG %d %lx %s:%d ", level, flags, where, line);
	vprintf(format, values);
	va_end(values);
	puts("");
	fflush(stdout);
}

#define LOG(flags, ...) mscclppDebugLog(INFO, flags, __func__, __LINE__, __VA_ARGS__)

extern "C" void log_ordinary()
{
	char changing[] = "before";

	mscclppDebugLog(WARN, ~0ul, "file.cc", 7, "warned of %s", "this");
	LOG(NET, "net");
	LOG(EXECUTOR | NET, "executor");
	LOG(INIT, "%s", changing);
	strcpy(changing, "after");
	LOG(INIT, "100%% %5d|%-5d|%05d|%+d %hhu %hd %zu %lld %#llx %c %p %p", 1, 2, 3, 4, 257,
	    65535, ~0ul, -5ll, 1ull << 63, 'x', (void *)changing, (void *)nullptr);
	LOG(INIT, "%f %d %.1f %s %g %e %a %.2f %.3f %.4f %d %.5f %s %10.6f", 1.5, 2, 3.5, "four",
	    5.5, 6.5, 7.5, 8.5, 9.5, 10.5, 11, 12.5, "thirteen", 14.5);
	LOG(INIT, "%*d|%*d|%.*s|%-*.*s|%s", 6, 1, -6, 2, 3, "abcdef", 8, 2, "ghi",
	    "gr\xc3\xbc\xc3\x9f");
}

/* The pages of these are dropped first, as if the job had never touched them. */
extern "C" void log_from_absent_pages()
{
	alignas(PAGE) static const char texts[2][PAGE] = { "absent %s and %s", "constant" };
	char local[] = "local";

	madvise((void *)texts, sizeof(texts), MADV_DONTNEED);
	LOG(INIT, texts[0], texts[1], local);
}

extern "C" void log_hostile()
{
	char long_text[2000] = "";
	int count = 0;

	memset(long_text, 'x', sizeof(long_text) - 1);
	LOG(INIT, "a%nb %d", &count, 1);
	LOG(INIT, "%2000000000d %*d %.2000000000f %d", 1, 2000000000, 2, 3.0, 4);
	LOG(INIT, "%2$s %1$d", 1, "two");
	LOG(INIT, "%s %s %d", (char *)8, (char *)nullptr, 3);
	LOG(INIT, "%m %d %Lf %d", 1, 2.0L, 3);
	LOG(INIT, "%s %.3s end", long_text, long_text);
	LOG(INIT, "\033[2J%s\tone\ntwo\n", "\xff\r");
	LOG(INIT, (const char *)8);
}

extern "C" void log_many(int count)
{
	for (int i = 0; i < count; i++)
		LOG(INIT, "%d %1000d", i, 0);
}
