"""What the Triton and CUDA backends share: four entry points, their variants, and the launch."""
