# One GPU.
compute_environment: LOCAL_MACHINE
distributed_type: 'NO'
mixed_precision: 'no'  # leaves the choice to the recipe's `precision`
use_cpu: false
num_machines: 1
num_processes: 1
