# Scrapes one agent on this host. Use it as it is, or merge it into your own file.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - tidprof.rules.yml

scrape_configs:
  - job_name: tidprof
    static_configs:
      - targets: ["127.0.0.1:9947"]
        # Alerts link to http://INSTANCE. If a browser reaches the agent another way, say how:
        # labels:
        #   profile_url: https://web-1.example.org:9947
