target_sources(grid PRIVATE
    commands.c credentials.c etcd.c health.c inventory.c ledger.c outfit.c plan.c remote.c roll.c)
grid_ship(share/grid host.sh ../gridd.service ../lend-nodes.sbatch)
