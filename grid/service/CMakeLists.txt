grid_layer(service
    SOURCES attempts.c audit.c board.c broker.c broker_reports.c builds.c cache.c cache_report.c catalogue.c effects.c feed.c
            happenings.c holders.c index.c index_keys.c job_requests.c job_watch.c jobs.c leases.c
            match.c messages.c names.c origins.c patrons.c patterns.c puts.c queues.c records.c registry.c
            reports.c rollout.c searches.c signers.c spaces.c takes.c template.c tuples.c watches.c
            verdict.c work.c writes.c
    USES module
    LINKS PkgConfig::libpcre2-8)
