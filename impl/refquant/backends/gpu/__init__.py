"""What the Triton and CUDA backends share: three entry points, their variants, and the launch."""
