"""Runs a network of two layers on ncnn's Vulkan back end."""

import ncnn
import numpy as np

NETWORK = """7767517
3 3
Input input 0 1 in
ReLU rectify 1 1 in positive
Pooling shrink 1 1 positive out 0=0 1=2 2=2
"""

image = (np.arange(3 * 16 * 24, dtype=np.float32).reshape(3, 16, 24) % 37) - 18
with ncnn.Net() as net:
    net.opt.use_vulkan_compute = True
    net.set_vulkan_device(0)
    net.load_param_mem(NETWORK)
    net.load_model(ncnn.DataReaderFromEmpty())
    with net.create_extractor() as extractor:
        extractor.input("in", ncnn.Mat(image).clone())
        found = np.array(extractor.extract("out")[1])
# Left to its exit handler, this would call a validation layer that is already torn down.
ncnn.destroy_gpu_instance()
assert (found == image.clip(0).reshape(3, 8, 2, 12, 2).max(axis=(2, 4))).all()
print(found.sum())
