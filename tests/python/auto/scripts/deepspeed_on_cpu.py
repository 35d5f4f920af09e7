"""Importing this sets DeepSpeed up for any CPU, with nothing to compile."""

import os

os.environ["DS_ACCELERATOR"] = "cpu"

import deepspeed

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
type(deepspeed.get_accelerator()).is_fp16_supported = lambda _: True
