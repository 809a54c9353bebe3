/* A shared object with an NVTX client of its own. */
#include <nvtx3/nvToolsExt.h>

int plugin_push(const char *domain, const char *text)
{
    nvtxEventAttributes_t event = { .version = NVTX_VERSION, .size = sizeof event };
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = text;
    return nvtxDomainRangePushEx(nvtxDomainCreateA(domain), &event);
}
