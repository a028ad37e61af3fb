# Several machines. On each, give --machine_rank and --main_process_ip. num_processes counts the GPUs of all.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: 'no'  # leaves the choice to the recipe's `precision`
use_cpu: false
num_machines: 2
num_processes: 16
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
