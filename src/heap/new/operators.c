/* C++'s new and delete by way of malloc and free, as the standard library has them. jemalloc,
 * tcmalloc and mimalloc have their own, which the sampler would not see. This is a library apart,
 * preloaded only with those, so that it overrides nobody else's operators. */
#include <dlfcn.h>
#include <stdlib.h>

/* Where there is no memory, the real operator calls the new-handler, and throws. */
static void *real_operator(const char *name)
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

#define EXPORTED __attribute__((visibility("default")))
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define NEW(name, parameters, arguments, allocation)                                               \
    EXPORTED void *name parameters                                                                 \
    {                                                                                              \
        void *block = allocation;                                                                  \
        return block ? block : ((__typeof__(&name))real_operator(#name))arguments;                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
/* Arguments after the first do not matter. */
#define DELETE(name)                                                                               \
    EXPORTED void name(void *block)                                                                \
    {                                                                                              \
        free(block);                                                                               \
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
