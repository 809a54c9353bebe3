/* C++'s new and delete by way of malloc and free, as the standard library has them. jemalloc,
 * tcmalloc and mimalloc have their own, which the sampler would not see. This is a library apart,
 * preloaded only with those, so that it overrides nobody else's operators. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

static const void *module_of(const char *name)
{
    Dl_info found;
    void *address = dlsym(RTLD_NEXT, name);
    return address && dladdr(address, &found) ? found.dli_fbase : NULL;
}

/* Not if the allocator was built without operators. The next ones may then be the job's own, or
 * the standard library's, which pass calls on to those few that the program has replaced. */
static bool stands_in(void)
{
    static _Atomic enum {
        UNKNOWN,
        YES,
        NO
    } answer;
    if (answer == UNKNOWN) {
        const void *operators = module_of("_Znwm");
        dlerror();
        answer = !operators || operators == module_of("malloc") ? YES : NO;
    }
    return answer == YES;
}

/* Now, rather than between the job's dlopen and its dlerror. */
static __attribute__((constructor)) void decide(void)
{
    stands_in();
}

static void *find_operator(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    /* An allocator may have none, and the standard library be private to a plug-in. */
    const char *const standard[] = { "libstdc++.so.6", "libc++.so.1" };
    for (size_t i = 0; !found && i < sizeof standard / sizeof *standard; i++) {
        void *library = dlopen(standard[i], RTLD_LAZY | RTLD_NOLOAD);
        found = library ? dlsym(library, name) : NULL;
    }
    if (!found)
        abort(); /* as a program would that can't throw */
    return found;
}

static void *aligned(size_t size, size_t alignment)
{
    void *block;
    if (alignment < sizeof block)
        alignment = sizeof block;
    return posix_memalign(&block, alignment, size ? size : 1) ? NULL : block;
}

static void *real_operator(void *_Atomic *cache, const char *name)
{
    if (!*cache)
        *cache = find_operator(name);
    return *cache;
}

#define EXPORTED __attribute__((visibility("default")))
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define REAL(name) ((__typeof__(&name))real_operator(&real, #name))
/* Where there is no memory, the real operator calls the new-handler, and throws. */
#define NEW(name, parameters, arguments, allocation)                                               \
    EXPORTED void *name parameters                                                                 \
    {                                                                                              \
        static void *_Atomic real;                                                                 \
        void *block = stands_in() ? allocation : NULL;                                             \
        return block ? block : REAL(name) arguments;                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
/* Each takes up to two more arguments, which come in registers. */
#define DELETE(name)                                                                               \
    EXPORTED void name(void *block, size_t second, size_t third)                                   \
    {                                                                                              \
        static void *_Atomic real;                                                                 \
        if (stands_in())                                                                           \
            free(block);                                                                           \
        else                                                                                       \
            REAL(name)(block, second, third);                                                      \
    }

/* The operators for objects and for arrays differ by two letters of their mangled names. */
#define OPERATORS(new, delete)                                                                     \
    NEW(_Z##new##m, (size_t size), (size), malloc(size))                                           \
    NEW(_Z##new##mRKSt9nothrow_t, (size_t size, void *tag), (size, tag), malloc(size))             \
    NEW(_Z##new##mSt11align_val_t, (size_t size, size_t to), (size, to), aligned(size, to))        \
    NEW(_Z##new##mSt11align_val_tRKSt9nothrow_t, (size_t size, size_t to, void *tag),              \
        (size, to, tag), aligned(size, to))                                                        \
    DELETE(_Z##delete##Pv)                                                                         \
    DELETE(_Z##delete##Pvm)                                                                        \
    DELETE(_Z##delete##PvRKSt9nothrow_t)                                                           \
    DELETE(_Z##delete##PvSt11align_val_t)                                                          \
    DELETE(_Z##delete##PvmSt11align_val_t)                                                         \
    DELETE(_Z##delete##PvSt11align_val_tRKSt9nothrow_t)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
OPERATORS(nw, dl)
OPERATORS(na, da)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
