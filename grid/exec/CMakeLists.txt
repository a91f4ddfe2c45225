grid_layer(exec
    SOURCES blocked_workers.c call.c exec.c exhaustion.c fair_queue.c idle_workers.c
            memory.c metrics.c offload.c pool.c reservation.c schedule.c scratch.c spawn.c
            supervise.c worker.c
    USES loop module ring)
