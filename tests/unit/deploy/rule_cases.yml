# For `promtool test rules`. Each alert has series that must raise it, beside some that must not.
rule_files:
  - ../../../deploy/monitoring/tidprof.rules.yml

tests:
  - name: a saturated thread, but not a pool, a shared name, a short burst or a busy one
    interval: 1m
    input_series:
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",team="x",thread="I/O & log"}
        values: 0+57x30
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",thread="worker-*"}
        values: 0+57x30
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",thread="[other]"}
        values: 0+57x30
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",thread="nginx"}
        values: 0+150x30
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",thread="burst"}
        values: 0x12 60+60x18
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",thread="busy"}
        values: 0+50x30
    alert_rule_test:
      - alertname: TidprofThreadSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9947", target: web, team: x, thread: I/O & log}
            exp_annotations:
              summary: Thread I/O & log of web uses 95% of a core, and cannot go faster.
              profile: http://a:9947/profile?from=600&to=1200&target=web&thread=I%2FO+%26+log

  - name: a thread of a pod, whose link leads to that pod alone
    interval: 1m
    input_series:
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="pods",namespace="shop",pod="web-1",container="app",thread="main"}
        values: 0+57x30
    alert_rule_test:
      - alertname: TidprofThreadSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9947", target: pods, namespace: shop, pod: web-1, container: app, thread: main}
            exp_annotations:
              summary: Thread main of pods uses 95% of a core, and cannot go faster.
              profile: http://a:9947/profile?from=600&to=1200&target=pods&namespace=shop&pod=web-1&container=app&thread=main

  - name: a starved pool, but not one that is nearly idle or mostly running
    interval: 1m
    input_series:
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",profile_url="https://a",target="web",thread="worker-*"}
        values: 0+30x30
      - series: tidprof_thread_runqueue_seconds_total{instance="a:9947",profile_url="https://a",target="web",thread="worker-*"}
        values: 0+90x30
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",thread="timer"}
        values: 0+1x30
      - series: tidprof_thread_runqueue_seconds_total{instance="a:9947",target="web",thread="timer"}
        values: 0+3x30
      - series: tidprof_thread_cpu_seconds_total{instance="a:9947",target="web",thread="main"}
        values: 0+48x30
      - series: tidprof_thread_runqueue_seconds_total{instance="a:9947",target="web",thread="main"}
        values: 0+12x30
    alert_rule_test:
      - alertname: TidprofThreadStarved
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9947", profile_url: "https://a", target: web, thread: worker-*}
            exp_annotations:
              summary: Thread worker-* of web waits for a CPU for 75% of the time that it could run.
              profile: https://a/profile?from=600&to=1200&target=web&thread=worker-%2A

  - name: cut stacks, but not a few, not those of virtual threads, and not in a target with hardly any samples
    interval: 1m
    input_series:
      - series: tidprof_stacks_total{instance="a:9947",target="jvm",outcome="whole"}
        values: 0+3000x30
      - series: tidprof_stacks_total{instance="a:9947",target="jvm",outcome="unknown_code"}
        values: 0+600x30
      - series: tidprof_stacks_total{instance="a:9947",target="jvm",outcome="too_deep"}
        values: 0+400x30
      - series: tidprof_stacks_total{instance="a:9947",target="web",outcome="whole"}
        values: 0+3000x30
      - series: tidprof_stacks_total{instance="a:9947",target="web",outcome="too_deep"}
        values: 0+100x30
      - series: tidprof_stacks_total{instance="a:9947",target="web",outcome="callers_on_heap"}
        values: 0+1000x30
      - series: tidprof_stacks_total{instance="a:9947",target="cron",outcome="whole"}
        values: 0+1x30
      - series: tidprof_stacks_total{instance="a:9947",target="cron",outcome="too_deep"}
        values: 0+1x30
    alert_rule_test:
      - alertname: TidprofStacksCut
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, instance: "a:9947", target: jvm}
            exp_annotations:
              summary: 25% of the stacks of jvm stop short of their root. The flame graph gives the reasons.
              profile: http://a:9947/profile?from=600&to=1200&target=jvm

  - name: lost samples, but not a trickle or none at all
    interval: 1m
    input_series:
      - series: tidprof_samples_lost_total{instance="a:9947",reason="ring_full"}
        values: 0+1000x30
      - series: tidprof_stacks_total{instance="a:9947",target="web",team="x",outcome="whole"}
        values: 0+3000x30
      - series: tidprof_stacks_total{instance="a:9947",target="jvm",outcome="whole"}
        values: 0+1000x30
      - series: tidprof_samples_lost_total{instance="b:9947",reason="ring_full"}
        values: 0+5x30
      - series: tidprof_stacks_total{instance="b:9947",target="web",outcome="whole"}
        values: 0+3000x30
      - series: tidprof_samples_lost_total{instance="c:9947",reason="ring_full"}
        values: 0x30
    alert_rule_test:
      - alertname: TidprofSamplesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a:9947"}
            exp_annotations:
              summary: The agent loses 20% of its samples. Lower its frequency, or give it more CPU time.
              profile: http://a:9947/profile?from=600&to=1200

  - name: an agent that is down or ignores its config, but not one that restarts
    interval: 1m
    input_series:
      - series: up{job="tidprof",instance="a:9947"}
        values: 1x5 0x25
      - series: up{job="tidprof",instance="b:9947"}
        values: 1x18 0 0 1x10
      - series: tidprof_config_last_reload_successful{instance="b:9947"}
        values: 1x5 0x25
      - series: tidprof_config_last_reload_successful{instance="c:9947"}
        values: 1x30
    alert_rule_test:
      - alertname: TidprofDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: tidprof, instance: "a:9947"}
            exp_annotations:
              summary: The agent does not answer.
      - alertname: TidprofConfigIgnored
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "b:9947"}
            exp_annotations:
              summary: The agent refused its changed config file, and would not start with it.
