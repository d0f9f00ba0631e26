"""pyACL's return codes, by what can be done about them."""

from streamocr.stages.errors import DeviceError

REPEAT_INITIALIZE, REPEAT_FINALIZE = 100002, 100037

# The call was wrong, or its resources are short. The device is unharmed.
REFUSALS = {
    100000: "INVALID_PARAM",
    100001: "UNINITIALIZE",
    REPEAT_INITIALIZE: "REPEAT_INITIALIZE",
    100003: "INVALID_FILE",
    100011: "INVALID_MODEL_ID",
    100020: "OP_TYPE_NOT_MATCH",
    100021: "OP_INPUT_NOT_MATCH",
    100022: "OP_OUTPUT_NOT_MATCH",
    100023: "OP_ATTR_NOT_MATCH",
    100024: "OP_NOT_FOUND",
    REPEAT_FINALIZE: "REPEAT_FINALIZE",
    107000: "RT_PARAM_INVALID",
    107001: "RT_INVALID_DEVICEID",
    107002: "RT_CONTEXT_NULL",
    107003: "RT_STREAM_CONTEXT",
    107004: "RT_MODEL_CONTEXT",
    107008: "RT_ADDR_UNALIGNED",
    145000: "GE_PARAM_INVALID",
    145001: "GE_EXEC_NOT_INIT",
    145002: "GE_EXEC_MODEL_PATH_INVALID",
    145003: "GE_EXEC_MODEL_ID_INVALID",
    145006: "GE_EXEC_MODEL_DATA_SIZE_INVALID",
    145012: "GE_DYNAMIC_INPUT_LENGTH_INVALID",
    145013: "GE_DYNAMIC_BATCH_SIZE_INVALID",
    200001: "API_NOT_SUPPORT",
    200003: "MEMORY_ADDRESS_UNALIGNED",
    200006: "FEATURE_UNSUPPORTED",
    207000: "RT_FEATURE_NOT_SUPPORT",
    545001: "GE_LOAD_MODEL",
}
OUT_OF_MEMORY = {
    200000: "BAD_ALLOC",
    207001: "RT_MEMORY_ALLOCATION",
    207018: "RT_DEVICE_OOM",
    245000: "GE_MEMORY_ALLOCATION",
}
# The work failed, and may succeed in a new context.
FAULTS = {
    107019: "RT_WAIT_TIMEOUT",
    107020: "RT_TASK_TIMEOUT",
    207007: "RT_NO_EVENT_RESOURCE",
    207008: "RT_NO_STREAM_RESOURCE",
    500002: "GE_FAILURE",  # one odd input can cause it; a dead card fails the rebuilding too
    507002: "RT_STREAM_TASK_FULL",
    507011: "RT_MODEL_EXECUTE",
    507014: "RT_AICORE_TIMEOUT",
    507015: "RT_AICORE_EXCEPTION",
    507017: "RT_AICPU_TIMEOUT",
    507018: "RT_AICPU_EXCEPTION",
    507034: "RT_VECTOR_CORE_TIMEOUT",
    507035: "RT_VECTOR_CORE_EXCEPTION",
    545601: "GE_MODEL_EXECUTE_TIMEOUT",
}
# The card is gone, as it is after any code that is not listed here.
FATAL = {
    207004: "RT_NO_DEVICE",
    500000: "INTERNAL_ERROR",
    500001: "FAILURE",
    500003: "RT_FAILURE",
    500004: "DRV_FAILURE",
    507010: "RT_LOST_HEARTBEAT",
    507013: "RT_SYS_DMA",
    507033: "RT_DEV_SETUP_ERROR",
    507053: "RT_DEVICE_MEM_ERROR",
    507054: "RT_HBM_MULTI_BIT_ECC_ERROR",
    507899: "RT_DRV_INTERNAL_ERROR",
}
# The work is still queued, and still owns its buffers.
UNFINISHED = {507046: "RT_STREAM_SYNC_TIMEOUT", 507047: "RT_EVENT_SYNC_TIMEOUT"}
NAMES = REFUSALS | OUT_OF_MEMORY | FAULTS | FATAL | UNFINISHED


class AclError(DeviceError):
    def __init__(self, call: str, code: int, detail: str | None = None) -> None:
        name = f"ACL_ERROR_{NAMES[code]}" if code in NAMES else "an unknown error"
        said = f": {detail.strip()}" if detail else ""
        advice = "; try fewer `streams` or gears" * (code in OUT_OF_MEMORY)
        super().__init__(f"{call} gave {name} ({code}){said}{advice}")
        self.code = code

    @property
    def is_refusal(self) -> bool:
        return self.code in REFUSALS or self.code in OUT_OF_MEMORY
