/* What we use of NVML's binary interface. tests/gpu/abi_nvml.c checks it against NVIDIA's header.
 */
#ifndef FL_NVML_ABI_H
#define FL_NVML_ABI_H
#include <stdint.h>

enum fl_nvml_status {
    FL_NVML_ERROR_INVALID_ARGUMENT = 2,
    FL_NVML_ERROR_NOT_SUPPORTED = 3,
    FL_NVML_ERROR_NO_PERMISSION = 4,
    FL_NVML_ERROR_NOT_FOUND = 6,
    FL_NVML_ERROR_INSUFFICIENT_SIZE = 7,
    FL_NVML_ERROR_DRIVER_NOT_LOADED = 9,
    FL_NVML_ERROR_TIMEOUT = 10,
    FL_NVML_ERROR_FUNCTION_NOT_FOUND = 13,
    FL_NVML_ERROR_GPU_IS_LOST = 15,
    FL_NVML_ERROR_RESET_REQUIRED = 16,
    FL_NVML_ERROR_OPERATING_SYSTEM = 17,
    FL_NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18,
    FL_NVML_ERROR_MEMORY = 20,
    FL_NVML_ERROR_NO_DATA = 21,
    FL_NVML_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
    FL_NVML_ERROR_DEPRECATED = 26,
    FL_NVML_ERROR_NOT_READY = 27,
    FL_NVML_ERROR_GPU_NOT_FOUND = 28,
    FL_NVML_ERROR_UNKNOWN = 999,
};

enum {
    FL_NVML_TEMPERATURE_GPU = 0,
    FL_NVML_CLOCK_GRAPHICS = 0,
    FL_NVML_CLOCK_SM = 1,
    FL_NVML_CLOCK_MEM = 2,
    FL_NVML_PCIE_UTIL_TX_BYTES = 0,
    FL_NVML_PCIE_UTIL_RX_BYTES = 1,
    FL_NVML_DEVICE_MIG_ENABLE = 1,
    FL_NVML_EVENT_XID = 8,
    FL_NVML_MEMORY_V2 = 0x02000028,
    FL_NVML_TEMPERATURE_V1 = 0x0100000c,
};

enum {
    FL_NVML_APPLICATION_CLOCKS = 0x2,
    FL_NVML_POWER_CAP = 0x4,
    FL_NVML_HARDWARE_SLOWDOWN = 0x8,
    FL_NVML_SYNC_BOOST = 0x10,
    FL_NVML_SOFTWARE_THERMAL = 0x20,
    FL_NVML_HARDWARE_THERMAL = 0x40,
    FL_NVML_POWER_BRAKE = 0x80,
};

struct fl_nvml_memory {
    uint64_t total, free, used;
};

struct fl_nvml_memory_v2 {
    uint32_t version;
    uint64_t total, reserved, free, used;
};

struct fl_nvml_utilization {
    uint32_t gpu, memory;
};

struct fl_nvml_temperature {
    uint32_t version, sensor;
    int32_t temperature;
};

/* Its first version has other reserved fields at the end, and no `bus_id`. */
struct fl_nvml_pci {
    char legacy_bus_id[16];
    uint32_t domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

/* How every version of a process's entry begins. */
struct fl_nvml_process {
    uint32_t pid;
    uint64_t bytes;
};

struct fl_nvml_event {
    void *device;
    uint64_t type, data;
    uint32_t gpu_instance, compute_instance;
};

/* Each function with its parameters, as X(name without "nvml", ...). */
#define FL_NVML_FUNCTIONS(X)                                                                       \
    X(Init_v2, void)                                                                               \
    X(Init, void)                                                                                  \
    X(SystemGetDriverVersion, char *, unsigned)                                                    \
    X(SystemGetCudaDriverVersion_v2, int *)                                                        \
    X(SystemGetCudaDriverVersion, int *)                                                           \
    X(DeviceGetCount_v2, unsigned *)                                                               \
    X(DeviceGetCount, unsigned *)                                                                  \
    X(DeviceGetHandleByIndex_v2, unsigned, void **)                                                \
    X(DeviceGetHandleByIndex, unsigned, void **)                                                   \
    X(DeviceGetUUID, void *, char *, unsigned)                                                     \
    X(DeviceGetName, void *, char *, unsigned)                                                     \
    X(DeviceGetPciInfo_v3, void *, struct fl_nvml_pci *)                                           \
    X(DeviceGetPciInfo_v2, void *, struct fl_nvml_pci *)                                           \
    X(DeviceGetPciInfo, void *, struct fl_nvml_pci *)                                              \
    X(DeviceGetCudaComputeCapability, void *, int *, int *)                                        \
    X(DeviceGetMaxClockInfo, void *, unsigned, unsigned *)                                         \
    X(DeviceGetMigMode, void *, unsigned *, unsigned *)                                            \
    X(DeviceGetMaxMigDeviceCount, void *, unsigned *)                                              \
    X(DeviceGetMigDeviceHandleByIndex, void *, unsigned, void **)                                  \
    X(DeviceGetMemoryInfo_v2, void *, struct fl_nvml_memory_v2 *)                                  \
    X(DeviceGetMemoryInfo, void *, struct fl_nvml_memory *)                                        \
    X(DeviceGetUtilizationRates, void *, struct fl_nvml_utilization *)                             \
    X(DeviceGetComputeRunningProcesses_v3, void *, unsigned *, void *)                             \
    X(DeviceGetComputeRunningProcesses_v2, void *, unsigned *, void *)                             \
    X(DeviceGetComputeRunningProcesses, void *, unsigned *, void *)                                \
    X(DeviceGetGraphicsRunningProcesses_v3, void *, unsigned *, void *)                            \
    X(DeviceGetGraphicsRunningProcesses_v2, void *, unsigned *, void *)                            \
    X(DeviceGetGraphicsRunningProcesses, void *, unsigned *, void *)                               \
    X(DeviceGetTemperatureV, void *, struct fl_nvml_temperature *)                                 \
    X(DeviceGetTemperature, void *, unsigned, unsigned *)                                          \
    X(DeviceGetPowerUsage, void *, unsigned *)                                                     \
    X(DeviceGetEnforcedPowerLimit, void *, unsigned *)                                             \
    X(DeviceGetPowerManagementLimit, void *, unsigned *)                                           \
    X(DeviceGetClockInfo, void *, unsigned, unsigned *)                                            \
    X(DeviceGetCurrentClocksEventReasons, void *, uint64_t *)                                      \
    X(DeviceGetCurrentClocksThrottleReasons, void *, uint64_t *)                                   \
    X(DeviceGetPcieThroughput, void *, unsigned, unsigned *)                                       \
    X(EventSetCreate, void **)                                                                     \
    X(DeviceRegisterEvents, void *, uint64_t, void *)                                              \
    X(EventSetWait_v2, void *, struct fl_nvml_event *, unsigned)                                   \
    X(EventSetWait, void *, struct fl_nvml_event *, unsigned)
#endif
