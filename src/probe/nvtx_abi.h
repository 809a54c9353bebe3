/* The binary interface between an NVTX 3 client and a tool, as far as floodline uses it.
 * tests/nvtx/abi.c checks every number here against NVIDIA's headers. */
#ifndef FL_NVTX_ABI_H
#define FL_NVTX_ABI_H
#include <stddef.h>
#include <stdint.h>

#define FL_NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define FL_NVTX_ENTRY "InitializeInjectionNvtx2"

enum {
    FL_NVTX_VERSION = 3,
};

enum fl_nvtx_message_type {
    FL_NVTX_NARROW = 1,
    FL_NVTX_WIDE,
    FL_NVTX_REGISTERED,
};

struct fl_nvtx_attributes {
    uint16_t version;
    uint16_t size;          /* what lies beyond it may not be read */
    uint32_t decoration[7]; /* category, colour and payload */
    int32_t message_type;
    const void *message;
};

/* A client has a slot for each function of each module, and a tool fills those that it wants. */
enum fl_nvtx_module {
    FL_NVTX_CORE = 1,
    FL_NVTX_CUDA,
    FL_NVTX_OPENCL,
    FL_NVTX_CUDA_RUNTIME,
    FL_NVTX_DOMAINS,
    FL_NVTX_SYNC,
    FL_NVTX_MODULES
};

enum fl_nvtx_core_slot {
    FL_NVTX_MARK = 1,
    FL_NVTX_MARK_NARROW,
    FL_NVTX_MARK_WIDE,
    FL_NVTX_START,
    FL_NVTX_START_NARROW,
    FL_NVTX_START_WIDE,
    FL_NVTX_END,
    FL_NVTX_PUSH,
    FL_NVTX_PUSH_NARROW,
    FL_NVTX_PUSH_WIDE,
    FL_NVTX_POP,
};

enum fl_nvtx_domain_slot {
    FL_NVTX_DOMAIN_MARK = 1,
    FL_NVTX_DOMAIN_START,
    FL_NVTX_DOMAIN_END,
    FL_NVTX_DOMAIN_PUSH,
    FL_NVTX_DOMAIN_POP,
    FL_NVTX_REGISTER_NARROW = 10,
    FL_NVTX_REGISTER_WIDE,
    FL_NVTX_CREATE_DOMAIN_NARROW,
    FL_NVTX_CREATE_DOMAIN_WIDE,
};

/* These count slot 0, which no module uses. */
enum {
    FL_NVTX_CORE_SLOTS = 16,
    FL_NVTX_CUDA_SLOTS = 9,
    FL_NVTX_OPENCL_SLOTS = 15,
    FL_NVTX_CUDA_RUNTIME_SLOTS = 7,
    FL_NVTX_DOMAIN_SLOTS = 16,
    FL_NVTX_SYNC_SLOTS = 7,
};

typedef void (*fl_nvtx_function)(void);

enum fl_nvtx_export {
    FL_NVTX_EXPORT_MODULES = 1,
    FL_NVTX_EXPORT_VERSIONS = 3,
};

struct fl_nvtx_modules {
    size_t size;
    /* Gives the addresses of a module's slots. 0 if there is no such module. */
    int (*slots_of)(int module, fl_nvtx_function ***slots, unsigned *count);
};

struct fl_nvtx_versions {
    size_t size;
    uint32_t client, unused;
    void (*set_tool_version)(uint32_t version);
};

typedef const void *(*fl_nvtx_exports)(uint32_t which);
/* The tool's FL_NVTX_ENTRY. 0 if it declines. */
typedef int (*fl_nvtx_entry)(fl_nvtx_exports exports);
#endif
