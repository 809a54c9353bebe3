/* The public API of floodline, for C99 and C++. Link with -lfloodline, or define FLOODLINE_DISABLE
 * to compile all of it away.
 *
 * Any thread may call anything. Text is copied. Nothing fails, prints or changes errno, and
 * without a recorder or an NVTX tool nothing is done. */
#ifndef FLOODLINE_H
#define FLOODLINE_H
#include <stdint.h>

#define FLOODLINE_INLINE_ static inline __attribute__((always_inline, unused))

#ifdef FLOODLINE_DISABLE

/* A function, so that C++ may put :: before a call. */
FLOODLINE_INLINE_ void floodline_skip_(int nothing)
{
    (void)nothing;
}

/* Arguments are not evaluated. They are still compiled, so that none is reported as unused. */
#define FLOODLINE_SKIP_(...) floodline_skip_(0 ? ((void)(__VA_ARGS__), 0) : 0)
#define FLOODLINE_SCOPE(...) FLOODLINE_SKIP_(__VA_ARGS__)
#define floodline_begin(...) FLOODLINE_SKIP_(__VA_ARGS__)
#define floodline_end() floodline_skip_(0)
#define floodline_counter(name, ...) FLOODLINE_SKIP_((void)(name), (void)(__VA_ARGS__))
#define floodline_mark(...) FLOODLINE_SKIP_(__VA_ARGS__)
#define floodline_version() "disabled"

#else

#define FLOODLINE_API __attribute__((visibility("default")))
#if defined(__has_attribute)
#if __has_attribute(noplt)
#define FLOODLINE_DIRECT_ __attribute__((noplt))
#endif
#endif
#ifndef FLOODLINE_DIRECT_
#define FLOODLINE_DIRECT_
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library in use, such as "1.2.3". The string is static. */
FLOODLINE_API const char *floodline_version(void);

/* Opens a scope on this thread. */
FLOODLINE_API FLOODLINE_DIRECT_ void floodline_begin(const char *name);
/* Ends the innermost scope that floodline_begin opened on this thread, if there is one. */
FLOODLINE_API FLOODLINE_DIRECT_ void floodline_end(void);
/* Records the present value of a named number. */
FLOODLINE_API void floodline_counter(const char *name, double value);
/* Records that something happened now. */
FLOODLINE_API void floodline_mark(const char *text);

/* FLOODLINE_SCOPE(name) lasts until the end of the block. `name` is any string. */
#define FLOODLINE_SCOPE(...) FLOODLINE_SCOPE_AT_(__COUNTER__, __VA_ARGS__)

/* The rest of this file serves the macros, and is not to be used directly. */

struct floodline_site {
    const char *file;
    uint32_t line;
    uint32_t scope; /* of the first name seen here */
};

FLOODLINE_API extern int floodline_listeners;
FLOODLINE_API FLOODLINE_DIRECT_ void floodline_begin_literal(struct floodline_site *site,
                                                             const char *name);
FLOODLINE_API FLOODLINE_DIRECT_ uint64_t floodline_enter_literal(struct floodline_site *site,
                                                                 const char *name);
FLOODLINE_API FLOODLINE_DIRECT_ uint64_t floodline_enter(struct floodline_site *site,
                                                         const char *name);
FLOODLINE_API FLOODLINE_DIRECT_ void floodline_leave(uint64_t token);

#ifdef __cplusplus
}
#endif

#define FLOODLINE_HEARD_ (__atomic_load_n(&floodline_listeners, __ATOMIC_RELAXED) != 0)

FLOODLINE_INLINE_ void floodline_begin_if_heard_(struct floodline_site *site, int is_literal,
                                                 const char *name)
{
    if (!FLOODLINE_HEARD_)
        return;
    if (is_literal)
        floodline_begin_literal(site, name);
    else
        floodline_begin(name);
}

FLOODLINE_INLINE_ void floodline_end_if_heard_(void)
{
    if (FLOODLINE_HEARD_)
        floodline_end();
}

FLOODLINE_INLINE_ void floodline_counter_if_heard_(const char *name, double value)
{
    if (FLOODLINE_HEARD_)
        floodline_counter(name, value);
}

FLOODLINE_INLINE_ void floodline_mark_if_heard_(const char *text)
{
    if (FLOODLINE_HEARD_)
        floodline_mark(text);
}

FLOODLINE_INLINE_ uint64_t floodline_enter_if_heard_(struct floodline_site *site, int is_literal,
                                                     const char *name)
{
    if (!FLOODLINE_HEARD_)
        return 0;
    return is_literal ? floodline_enter_literal(site, name) : floodline_enter(site, name);
}

FLOODLINE_INLINE_ void floodline_leave_if_entered_(const uint64_t *token)
{
    if (*token)
        floodline_leave(*token);
}

/* Each has the literal judged before inlining, which could make any argument look like one. */
#ifdef __cplusplus
template <bool value> struct floodline_judged_ {
    static const bool yes = value;
};
#define FLOODLINE_IS_LITERAL_(...) floodline_judged_<__builtin_constant_p((__VA_ARGS__))>::yes

struct floodline_guard_ {
    explicit floodline_guard_(uint64_t entered) : token(entered)
    {
    }
    ~floodline_guard_()
    {
        if (token)
            floodline_leave(token);
    }

  private:
    floodline_guard_(const floodline_guard_ &);
    floodline_guard_ &operator=(const floodline_guard_ &);
    uint64_t token;
};
#define FLOODLINE_GUARD_(variable, token) const floodline_guard_ variable(token)
#else
#define FLOODLINE_IS_LITERAL_(...) __builtin_choose_expr(__builtin_constant_p(__VA_ARGS__), 1, 0)
#define FLOODLINE_GUARD_(variable, token)                                                          \
    const uint64_t variable __attribute__((cleanup(floodline_leave_if_entered_), unused)) = token
#endif

#define FLOODLINE_SITE_(file, line)                                                                \
    __extension__({                                                                                \
        static struct floodline_site floodline_site_ = { file, line, 0 };                          \
        &floodline_site_;                                                                          \
    })

#define FLOODLINE_SCOPE_AT_(number, ...) FLOODLINE_NUMBERED_SCOPE_(number, __VA_ARGS__)
#define FLOODLINE_NUMBERED_SCOPE_(number, ...)                                                     \
    FLOODLINE_GUARD_(floodline_scope_##number,                                                     \
                     floodline_enter_if_heard_(FLOODLINE_SITE_(__FILE__, __LINE__),                \
                                               FLOODLINE_IS_LITERAL_(__VA_ARGS__), __VA_ARGS__))

/* Variadic, so that commas in a template's arguments pass. */
#define floodline_begin(...)                                                                       \
    floodline_begin_if_heard_(FLOODLINE_SITE_("", 0), FLOODLINE_IS_LITERAL_(__VA_ARGS__),          \
                              __VA_ARGS__)
#define floodline_end(...) floodline_end_if_heard_(__VA_ARGS__)
#define floodline_counter(...) floodline_counter_if_heard_(__VA_ARGS__)
#define floodline_mark(...) floodline_mark_if_heard_(__VA_ARGS__)

#endif
#endif
