/* Compiles only if sources/nvml_abi.h agrees with NVIDIA's header. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stddef.h>

#include "sources/nvml_abi.h"

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)
#define CONSTANT(name) SAME(FL_NVML_##name, NVML_##name)
#define SIZE(ours, theirs) SAME(sizeof(struct fl_nvml_##ours), sizeof(theirs))
#define FIELD(ours, field, theirs, their_field)                                                    \
    SAME(offsetof(struct fl_nvml_##ours, field), offsetof(theirs, their_field));                   \
    SAME(sizeof((struct fl_nvml_##ours){ 0 }.field), sizeof(((__typeof__(theirs) *)0)->their_field))

CONSTANT(ERROR_INVALID_ARGUMENT);
CONSTANT(ERROR_NOT_SUPPORTED);
CONSTANT(ERROR_NO_PERMISSION);
CONSTANT(ERROR_NOT_FOUND);
CONSTANT(ERROR_INSUFFICIENT_SIZE);
CONSTANT(ERROR_DRIVER_NOT_LOADED);
CONSTANT(ERROR_TIMEOUT);
CONSTANT(ERROR_FUNCTION_NOT_FOUND);
CONSTANT(ERROR_GPU_IS_LOST);
CONSTANT(ERROR_RESET_REQUIRED);
CONSTANT(ERROR_OPERATING_SYSTEM);
CONSTANT(ERROR_LIB_RM_VERSION_MISMATCH);
CONSTANT(ERROR_MEMORY);
CONSTANT(ERROR_NO_DATA);
CONSTANT(ERROR_ARGUMENT_VERSION_MISMATCH);
CONSTANT(ERROR_DEPRECATED);
CONSTANT(ERROR_NOT_READY);
CONSTANT(ERROR_GPU_NOT_FOUND);
CONSTANT(ERROR_UNKNOWN);
CONSTANT(TEMPERATURE_GPU);
CONSTANT(CLOCK_GRAPHICS);
CONSTANT(CLOCK_SM);
CONSTANT(CLOCK_MEM);
CONSTANT(PCIE_UTIL_TX_BYTES);
CONSTANT(PCIE_UTIL_RX_BYTES);
CONSTANT(DEVICE_MIG_ENABLE);
SAME(FL_NVML_EVENT_XID, nvmlEventTypeXidCriticalError);
SAME(FL_NVML_MEMORY_V2, nvmlMemory_v2);
SAME(FL_NVML_TEMPERATURE_V1, nvmlTemperature_v1);
SAME(FL_NVML_APPLICATION_CLOCKS, nvmlClocksEventReasonApplicationsClocksSetting);
SAME(FL_NVML_POWER_CAP, nvmlClocksEventReasonSwPowerCap);
SAME(FL_NVML_HARDWARE_SLOWDOWN, nvmlClocksThrottleReasonHwSlowdown);
SAME(FL_NVML_SYNC_BOOST, nvmlClocksEventReasonSyncBoost);
SAME(FL_NVML_SOFTWARE_THERMAL, nvmlClocksEventReasonSwThermalSlowdown);
SAME(FL_NVML_HARDWARE_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
SAME(FL_NVML_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

SIZE(memory, nvmlMemory_t);
FIELD(memory, total, nvmlMemory_t, total);
FIELD(memory, free, nvmlMemory_t, free);
FIELD(memory, used, nvmlMemory_t, used);
SIZE(memory_v2, nvmlMemory_v2_t);
FIELD(memory_v2, version, nvmlMemory_v2_t, version);
FIELD(memory_v2, total, nvmlMemory_v2_t, total);
FIELD(memory_v2, reserved, nvmlMemory_v2_t, reserved);
FIELD(memory_v2, free, nvmlMemory_v2_t, free);
FIELD(memory_v2, used, nvmlMemory_v2_t, used);
SIZE(utilization, nvmlUtilization_t);
FIELD(utilization, gpu, nvmlUtilization_t, gpu);
FIELD(utilization, memory, nvmlUtilization_t, memory);
SIZE(temperature, nvmlTemperature_t);
FIELD(temperature, version, nvmlTemperature_t, version);
FIELD(temperature, sensor, nvmlTemperature_t, sensorType);
FIELD(temperature, temperature, nvmlTemperature_t, temperature);
SIZE(pci, nvmlPciInfo_t);
FIELD(pci, domain, nvmlPciInfo_t, domain);
FIELD(pci, bus, nvmlPciInfo_t, bus);
FIELD(pci, device, nvmlPciInfo_t, device);
SIZE(event, nvmlEventData_t);
SAME(offsetof(struct fl_nvml_event, device), offsetof(nvmlEventData_t, device));
FIELD(event, type, nvmlEventData_t, eventType);
FIELD(event, data, nvmlEventData_t, eventData);
SIZE(process, nvmlProcessInfo_v1_t);
FIELD(process, pid, nvmlProcessInfo_v1_t, pid);
FIELD(process, bytes, nvmlProcessInfo_v1_t, usedGpuMemory);
SAME(24, sizeof(nvmlProcessInfo_v2_t));
SAME(24, sizeof(nvmlProcessInfo_t));
FIELD(process, pid, nvmlProcessInfo_v2_t, pid);
FIELD(process, bytes, nvmlProcessInfo_v2_t, usedGpuMemory);

/* Each function exists, and takes as many arguments as we give it. */
#define SIXTH(a, b, c, d, e, chosen, ...) chosen
#define ZEROS(...) SIXTH(__VA_ARGS__, , , (0, 0, 0), (0, 0), (0), )
#define CALL(function, arguments) function arguments
#define TAKES(name, ...) SAME(sizeof(CALL(nvml##name, ZEROS(__VA_ARGS__))), sizeof(int));
#define nvmlInit(none) nvmlInit()
#define nvmlInit_v2(none) nvmlInit_v2()
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
FL_NVML_FUNCTIONS(TAKES)
