/* A job that knows NVTX and nothing of floodline. Usage: ranges SCENARIO [PLUGIN] */
#include <dlfcn.h>
#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, #condition)

static const char *plugin_path;

static void expect(int holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "false: %s\n", condition);
        exit(1);
    }
}

static const nvtxEventAttributes_t *event(nvtxMessageType_t type, nvtxMessageValue_t message)
{
    static _Thread_local nvtxEventAttributes_t made = { NVTX_VERSION, sizeof made };
    made.messageType = type;
    made.message = message;
    return &made;
}

static const nvtxEventAttributes_t *narrow(const char *text)
{
    return event(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){ .ascii = text });
}

static const nvtxEventAttributes_t *wide(const wchar_t *text)
{
    return event(NVTX_MESSAGE_TYPE_UNICODE, (nvtxMessageValue_t){ .unicode = text });
}

static const nvtxEventAttributes_t *registered(nvtxStringHandle_t text)
{
    return event(NVTX_MESSAGE_TYPE_REGISTERED, (nvtxMessageValue_t){ .registered = text });
}

static void forms(void)
{
    nvtxDomainHandle_t io = nvtxDomainCreateA("io");
    errno = EDOM;
    EXPECT(nvtxRangePushA("push A") == 0);
    EXPECT(nvtxRangePushW(L"push W é€😀") == 1);
    EXPECT(nvtxRangePushEx(narrow("push Ex")) == 2);
    EXPECT(nvtxDomainRangePushEx(NULL, wide(L"push Ex W")) == 3);
    EXPECT(nvtxDomainRangePushEx(io, registered(nvtxDomainRegisterStringA(io, "read"))) == 0);
    EXPECT(nvtxDomainRangePushEx(io, registered(nvtxDomainRegisterStringW(io, L"seek"))) == 1);
    EXPECT(nvtxDomainRangePop(nvtxDomainCreateW(L"io")) == 1);
    EXPECT(nvtxDomainRangePop(io) == 0);
    for (int level = 3; level >= 0; level--)
        EXPECT(nvtxRangePop() == level);
    nvtxRangeEnd(nvtxRangeStartA("start A"));
    nvtxRangeEnd(nvtxRangeStartW(L"start W"));
    nvtxRangeEnd(nvtxRangeStartEx(narrow("start Ex")));
    nvtxDomainRangeEnd(io, nvtxDomainRangeStartEx(io, narrow("write")));
    nvtxMarkA("mark A");
    nvtxMarkW(L"mark W");
    nvtxMarkEx(narrow("mark Ex"));
    nvtxDomainMarkEx(io, registered(nvtxDomainRegisterStringA(io, "mark in io")));
    EXPECT(errno == EDOM);
}

static void crossing(void)
{
    nvtxDomainHandle_t other = nvtxDomainCreateA("other");
    nvtxRangePushA("short");
    nvtxDomainRangePushEx(other, narrow("long"));
    nvtxRangePop();
    usleep(50000);
    nvtxDomainRangePop(other);
}

static void nested(void)
{
    nvtxRangePushA("outer");
    nvtxRangePushA("inner");
    usleep(50000);
    nvtxRangePop();
    nvtxRangePop();
}

static void misuse(void)
{
    EXPECT(nvtxRangePop() < 0);
    nvtxRangePushA("around");
    EXPECT(nvtxDomainRangePop(nvtxDomainCreateA("unused")) < 0);
    nvtxEventAttributes_t cut = *narrow("beyond its size");
    cut.size = offsetof(nvtxEventAttributes_t, message);
    nvtxRangePushA(NULL);
    nvtxRangePushW(NULL);
    nvtxRangePushEx(NULL);
    nvtxRangePushEx(&cut);
    nvtxRangePushEx(registered(NULL));
    nvtxRangePushEx(event(NVTX_MESSAGE_UNKNOWN, (nvtxMessageValue_t){ .ascii = "unused" }));
    for (int level = 6; level >= 0; level--)
        EXPECT(nvtxRangePop() == level);
    EXPECT(nvtxRangePop() < 0);
    nvtxRangeId_t stale = nvtxRangeStartA("ended once");
    nvtxRangeEnd(stale);
    nvtxRangeStartA("never ended");
    nvtxRangeEnd(stale);
    nvtxRangeEnd(0);
    nvtxRangeEnd(UINT64_MAX);
    nvtxMarkEx(NULL);
    raise(SIGKILL);
}

static void *work(void *started)
{
    nvtxRangeEnd(*(nvtxRangeId_t *)started);
    for (int i = 0; i < 500; i++) {
        nvtxRangeId_t range = nvtxRangeStartA("request");
        EXPECT(nvtxRangePushA("work") == 0);
        nvtxRangeEnd(range);
        EXPECT(nvtxRangePop() == 0);
    }
    nvtxRangePushA("abandoned");
    return NULL;
}

static void threads(void)
{
    pthread_t workers[4];
    nvtxRangeId_t started[4];
    nvtxRangePushA("main");
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 4; i++) {
            started[i] = nvtxRangeStartA("handed over");
            EXPECT(pthread_create(&workers[i], NULL, work, &started[i]) == 0);
        }
        for (int i = 0; i < 4; i++)
            pthread_join(workers[i], NULL);
    }
    nvtxRangePop();
}

static void forked(void)
{
    nvtxRangePushA("pushed before");
    nvtxRangeId_t range = nvtxRangeStartA("started before");
    pid_t child = fork();
    EXPECT(nvtxRangePushA("in both") == 1);
    nvtxRangePop();
    EXPECT(nvtxRangePop() == 0);
    nvtxRangeEnd(range);
    int status = 1;
    EXPECT(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

static void plugin(void)
{
    for (int round = 0; round < 3; round++) {
        void *library = dlopen(plugin_path, RTLD_NOW);
        EXPECT(library != NULL);
        int (*push)(const char *, const char *) = dlsym(library, "plugin_push");
        EXPECT(push("shared", "from the plugin") == 0);
        dlclose(library);
        nvtxDomainHandle_t shared = nvtxDomainCreateA("shared");
        EXPECT(nvtxDomainRangePushEx(shared, narrow("from the program")) == 1);
        nvtxDomainRangePop(shared);
        EXPECT(nvtxDomainRangePop(shared) == 0);
        nvtxDomainDestroy(shared);
    }
}

/* As NCCL does: a schema, then ranges whose attributes point to a payload. */
static void payloads(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxPayloadSchemaAttr_t schema = { 0 };
    nvtxPayloadData_t data = { nvtxPayloadSchemaRegister(domain, &schema), 4, "data" };
    EXPECT(nvtxDomainIsEnabled(domain));
    nvtxEventAttributes_t attributes = *narrow("reduce");
    attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    attributes.reserved0 = 1;
    attributes.payload.ullValue = (uintptr_t)&data;
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxDomainRangePop(domain);
}

static void numbered(const char *before, int count)
{
    char reused[80];
    for (int i = 0; i < count; i++) {
        snprintf(reused, sizeof reused, "%s%d", before, i);
        nvtxRangePushA(reused);
        nvtxRangePop();
    }
}

static void changing(void)
{
    numbered("aten::mul, seq = 12, op_id = ", 1000);
    numbered("step ", 17000);
    nvtxRangePushA("validation");
    nvtxRangePop();
}

static void endless(void)
{
    for (int i = 0; i < 20000; i++) {
        EXPECT(nvtxRangePushA("pushed") == i);
        nvtxRangeStartA("started");
    }
    for (int i = 20000; i-- > 0;)
        EXPECT(nvtxRangePop() == i);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenarios[] = {
        { "forms", forms },     { "crossing", crossing }, { "nested", nested },
        { "misuse", misuse },   { "threads", threads },   { "forked", forked },
        { "plugin", plugin },   { "payloads", payloads }, { "changing", changing },
        { "endless", endless },
    };
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            plugin_path = argv[2];
            scenarios[i].play();
            return 0;
        }
    }
    return 2;
}
