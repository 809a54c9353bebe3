/* Compiles only if probe/nvtx_abi.h agrees with NVIDIA's headers. */
#include "probe/nvtx_abi.h"

#include <nvtx3/nvToolsExt.h>

#define SAME(ours, theirs) _Static_assert((size_t)(ours) == (size_t)(theirs), #ours)
#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
    SAME(offsetof(struct ours, our_field), offsetof(theirs, their_field));                         \
    SAME(sizeof((struct ours *)0)->our_field, sizeof((theirs *)0)->their_field)

SAME(FL_NVTX_VERSION, NVTX_VERSION);
SAME(FL_NVTX_NARROW, NVTX_MESSAGE_TYPE_ASCII);
SAME(FL_NVTX_WIDE, NVTX_MESSAGE_TYPE_UNICODE);
SAME(FL_NVTX_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);
SAME(sizeof(uint64_t), sizeof(nvtxRangeId_t));

SAME(sizeof(struct fl_nvtx_attributes), sizeof(nvtxEventAttributes_t));
SAME_FIELD(fl_nvtx_attributes, version, nvtxEventAttributes_t, version);
SAME_FIELD(fl_nvtx_attributes, size, nvtxEventAttributes_t, size);
SAME_FIELD(fl_nvtx_attributes, message_type, nvtxEventAttributes_t, messageType);
SAME_FIELD(fl_nvtx_attributes, message, nvtxEventAttributes_t, message);

SAME(FL_NVTX_EXPORT_MODULES, NVTX_ETID_CALLBACKS);
SAME(sizeof(struct fl_nvtx_modules), sizeof(NvtxExportTableCallbacks));
SAME_FIELD(fl_nvtx_modules, size, NvtxExportTableCallbacks, struct_size);
SAME_FIELD(fl_nvtx_modules, slots_of, NvtxExportTableCallbacks, GetModuleFunctionTable);

SAME(FL_NVTX_EXPORT_VERSIONS, NVTX_ETID_VERSIONINFO);
SAME(sizeof(struct fl_nvtx_versions), sizeof(NvtxExportTableVersionInfo));
SAME_FIELD(fl_nvtx_versions, size, NvtxExportTableVersionInfo, struct_size);
SAME_FIELD(fl_nvtx_versions, client, NvtxExportTableVersionInfo, version);
SAME_FIELD(fl_nvtx_versions, set_tool_version, NvtxExportTableVersionInfo, SetInjectionNvtxVersion);

SAME(sizeof(int), sizeof(NvtxCallbackModule));
SAME(FL_NVTX_CORE, NVTX_CB_MODULE_CORE);
SAME(FL_NVTX_CUDA, NVTX_CB_MODULE_CUDA);
SAME(FL_NVTX_OPENCL, NVTX_CB_MODULE_OPENCL);
SAME(FL_NVTX_CUDA_RUNTIME, NVTX_CB_MODULE_CUDART);
SAME(FL_NVTX_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(FL_NVTX_SYNC, NVTX_CB_MODULE_SYNC);
SAME(FL_NVTX_MODULES, NVTX_CB_MODULE_SIZE);

SAME(FL_NVTX_CORE_SLOTS, NVTX_CBID_CORE_SIZE);
SAME(FL_NVTX_CUDA_SLOTS, NVTX_CBID_CUDA_SIZE);
SAME(FL_NVTX_OPENCL_SLOTS, NVTX_CBID_OPENCL_SIZE);
SAME(FL_NVTX_CUDA_RUNTIME_SLOTS, NVTX_CBID_CUDART_SIZE);
SAME(FL_NVTX_DOMAIN_SLOTS, NVTX_CBID_CORE2_SIZE);
SAME(FL_NVTX_SYNC_SLOTS, NVTX_CBID_SYNC_SIZE);

SAME(FL_NVTX_MARK, NVTX_CBID_CORE_MarkEx);
SAME(FL_NVTX_MARK_NARROW, NVTX_CBID_CORE_MarkA);
SAME(FL_NVTX_MARK_WIDE, NVTX_CBID_CORE_MarkW);
SAME(FL_NVTX_START, NVTX_CBID_CORE_RangeStartEx);
SAME(FL_NVTX_START_NARROW, NVTX_CBID_CORE_RangeStartA);
SAME(FL_NVTX_START_WIDE, NVTX_CBID_CORE_RangeStartW);
SAME(FL_NVTX_PUSH, NVTX_CBID_CORE_RangePushEx);
SAME(FL_NVTX_PUSH_NARROW, NVTX_CBID_CORE_RangePushA);
SAME(FL_NVTX_PUSH_WIDE, NVTX_CBID_CORE_RangePushW);
SAME(FL_NVTX_END, NVTX_CBID_CORE_RangeEnd);
SAME(FL_NVTX_POP, NVTX_CBID_CORE_RangePop);

SAME(FL_NVTX_DOMAIN_MARK, NVTX_CBID_CORE2_DomainMarkEx);
SAME(FL_NVTX_DOMAIN_START, NVTX_CBID_CORE2_DomainRangeStartEx);
SAME(FL_NVTX_DOMAIN_END, NVTX_CBID_CORE2_DomainRangeEnd);
SAME(FL_NVTX_DOMAIN_PUSH, NVTX_CBID_CORE2_DomainRangePushEx);
SAME(FL_NVTX_DOMAIN_POP, NVTX_CBID_CORE2_DomainRangePop);
SAME(FL_NVTX_REGISTER_NARROW, NVTX_CBID_CORE2_DomainRegisterStringA);
SAME(FL_NVTX_REGISTER_WIDE, NVTX_CBID_CORE2_DomainRegisterStringW);
SAME(FL_NVTX_CREATE_DOMAIN_NARROW, NVTX_CBID_CORE2_DomainCreateA);
SAME(FL_NVTX_CREATE_DOMAIN_WIDE, NVTX_CBID_CORE2_DomainCreateW);
