"""Every state of the CUDA allocator that fixtures/gpu/states.py knows. It runs on the simulated GPU."""

import sys

import states

kept = states.every_state()
print(flush=True)
sys.stdin.read()
