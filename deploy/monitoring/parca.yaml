# Parca, scraping an agent's profiles. Add a job for each target that should have its own.

object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: tidprof
    scrape_interval: 10s
    static_configs:
      - targets: ["127.0.0.1:9947"]
    params:
      target: [tidprof]
    authorization:
      # A copy of /var/lib/tidprof/token that Parca's user can read.
      credentials_file: /etc/parca/tidprof-token
    # Parca would ask for Go's other profiles too.
    profiling_config:
      pprof_config:
        block: {enabled: false}
        goroutine: {enabled: false}
        memory: {enabled: false}
        mutex: {enabled: false}
