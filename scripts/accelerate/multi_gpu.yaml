# Several GPUs in one machine. Give --num_processes their number.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: 'no'  # leaves the choice to the recipe's `precision`
use_cpu: false
num_machines: 1
num_processes: 2
