/* Stands in for Nsight: appends "PID TID CALL DOMAIN ID TEXT" to $TOOL_LOG for each call, and
 * spoils errno. It declines if there is no $TOOL_LOG. */
#include <errno.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int log_file = -1;

static void note(const char *call, nvtxDomainHandle_t domain, nvtxRangeId_t id,
                 const nvtxEventAttributes_t *event)
{
    if (event && (event->version != NVTX_VERSION || event->size != sizeof *event ||
                  event->messageType != NVTX_MESSAGE_TYPE_ASCII))
        abort();
    char line[8192];
    int length =
        snprintf(line, sizeof line, "%d %ld %s %s %lu %s\n", getpid(), syscall(SYS_gettid), call,
                 domain ? (char *)domain : "-", id, event ? event->message.ascii : "");
    if (write(log_file, line, length) != length)
        abort();
    errno = EILSEQ;
}

static nvtxDomainHandle_t create(const char *name)
{
    return (nvtxDomainHandle_t)strdup(name);
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    note("push", domain, 0, event);
    return 0;
}

static int pop(nvtxDomainHandle_t domain)
{
    note("pop", domain, 0, NULL);
    return 0;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    static _Atomic nvtxRangeId_t last = (nvtxRangeId_t)1 << 60;
    nvtxRangeId_t id = ++last;
    note("start", domain, id, event);
    return id;
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    note("end", domain, id, NULL);
}

static void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    note("mark", domain, 0, event);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exports)
{
    const char *path = getenv("TOOL_LOG");
    const NvtxExportTableVersionInfo *versions = exports(NVTX_ETID_VERSIONINFO);
    const NvtxExportTableCallbacks *callbacks = exports(NVTX_ETID_CALLBACKS);
    if (!path || versions->version != NVTX_VERSION || exports(NVTX_ETID_SIZE))
        return 0;
    versions->SetInjectionNvtxVersion(NVTX_VERSION);

    NvtxFunctionTable table;
    unsigned size;
    for (int module = NVTX_CB_MODULE_CORE; module < NVTX_CB_MODULE_SIZE; module++) {
        if (!callbacks->GetModuleFunctionTable(module, &table, &size))
            return 0;
        for (unsigned slot = 1; slot < size; slot++)
            *table[slot] = NULL;
    }
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
    *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
    if (log_file < 0)
        log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    note("init", NULL, 0, NULL);
    return 1;
}
