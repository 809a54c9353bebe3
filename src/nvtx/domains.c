#include "nvtx/domains.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "probe/probe.h"
#include "recording/ring.h"

/* A handle is the address of one of these. */
static const char *_Atomic names[FL_NVTX_MAX_DOMAINS] = {
    [FL_NVTX_DEFAULT_DOMAIN] = "",
    [FL_NVTX_OWN_DOMAIN] = FL_NVTX_DOMAIN,
    [FL_NVTX_OTHER_DOMAINS] = "(other domains)",
};

/* The name of a domain, which becomes `name` if it has none. NULL if there is no memory. */
static const char *claim(unsigned domain, const char *name)
{
    const char *held = atomic_load(&names[domain]);
    if (held)
        return held;
    int saved = errno;
    char *copy = strndup(name, FL_MAX_NAME);
    if (atomic_compare_exchange_strong(&names[domain], &held, copy))
        held = copy;
    else
        free(copy);
    errno = saved;
    return held;
}

void *fl_nvtx_domain_handle(const char *name)
{
    if (!name)
        name = "";
    for (unsigned domain = 0; domain < FL_NVTX_MAX_DOMAINS; domain++) {
        const char *held = claim(domain, name);
        if (held && strncmp(held, name, FL_MAX_NAME) == 0)
            return &names[domain];
    }
    return &names[FL_NVTX_OTHER_DOMAINS];
}

unsigned fl_nvtx_domain_of(const void *handle)
{
    uintptr_t domain = ((uintptr_t)handle - (uintptr_t)names) / sizeof *names;
    return domain < FL_NVTX_MAX_DOMAINS ? (unsigned)domain : FL_NVTX_DEFAULT_DOMAIN;
}

const char *fl_nvtx_domain_name(unsigned domain)
{
    return atomic_load(&names[domain]);
}
