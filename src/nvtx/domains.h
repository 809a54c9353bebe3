/* NVTX domains. Those of the same name are one, whichever shared object asks, and none ever goes.
 */
#ifndef FL_NVTX_DOMAINS_H
#define FL_NVTX_DOMAINS_H

/* Domains are numbered. These are always there. */
enum {
    FL_NVTX_DEFAULT_DOMAIN,
    FL_NVTX_OWN_DOMAIN,    /* FL_NVTX_DOMAIN, whose ranges are scopes already */
    FL_NVTX_OTHER_DOMAINS, /* shared by those beyond the limit */
    FL_NVTX_MAX_DOMAINS = 256,
};

/* The handle that clients get for the domain of this name, which may be NULL. */
void *fl_nvtx_domain_handle(const char *name);
/* What is not a handle stands for the default domain. */
unsigned fl_nvtx_domain_of(const void *handle);
const char *fl_nvtx_domain_name(unsigned domain);
#endif
