# A TPU VM, with torch_xla installed.
compute_environment: LOCAL_MACHINE
distributed_type: XLA
mixed_precision: 'no'  # leaves the choice to the recipe's `precision`
use_cpu: false
num_machines: 1
num_processes: 8
main_training_function: main
