"""What `plait.cuda`, `plait.opencl`, `plait.accelerator` and the modules of plug-ins share."""
