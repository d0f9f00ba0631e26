"""Huawei Ascend NPUs, through pyACL. It has run only on the emulator in `tests/fake_cann`."""
