grid_layer(service
    SOURCES broker.c broker_reports.c builds.c effects.c holders.c job_requests.c
            job_watch.c jobs.c leases.c messages.c patrons.c puts.c queues.c records.c registry.c
            reports.c rollout.c signers.c takes.c work.c
    USES module)
