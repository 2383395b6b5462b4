# Each `profile` annotation opens the flame graph of the ten minutes before the notification: five
# for the rate, and five in which the alert was pending. Sums say `without`, so that a target's own
# labels reach the alert and can route it.

groups:
  - name: tidprof
    rules:
      - record: thread:tidprof_cpu_seconds:rate5m
        expr: rate(tidprof_thread_cpu_seconds_total[5m])

      - record: thread:tidprof_runqueue_seconds:rate5m
        expr: rate(tidprof_thread_runqueue_seconds_total[5m])

      - record: function:tidprof_cpu_seconds:rate5m
        expr: rate(tidprof_function_cpu_seconds_total[5m])

      - record: target:tidprof_stacks:rate5m
        expr: sum without (outcome) (rate(tidprof_stacks_total[5m]))

      - record: target:tidprof_whole_stacks:ratio_rate5m
        expr: >-
          sum without (outcome) (rate(tidprof_stacks_total{outcome="whole"}[5m]))
          / (target:tidprof_stacks:rate5m > 0)

      # Nothing can be done about a virtual thread that was sampled while its frames were moved.
      - record: target:tidprof_cut_stacks:ratio_rate5m
        expr: >-
          sum without (outcome) (rate(tidprof_stacks_total{outcome!~"whole|callers_on_heap"}[5m]))
          / (target:tidprof_stacks:rate5m > 0)

      - record: instance:tidprof_samples_lost:rate5m
        expr: sum without (reason) (rate(tidprof_samples_lost_total[5m]))

      # Threads of one name share a series. A pool's sum says nothing of its members, and neither
      # does more than one core.
      - alert: TidprofThreadSaturated
        expr: thread:tidprof_cpu_seconds:rate5m{thread!~`.*\*.*|\[other\]`} > 0.9 < 1.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Thread {{ $labels.thread }} of {{ $labels.target }} uses
            {{ $value | humanizePercentage }} of a core, and cannot go faster.
          profile: &profile_of_thread >-
            {{ or $labels.profile_url (print "http://" $labels.instance) }}/profile
            {{- with query "time() - 600" }}?from={{ . | first | value | printf "%.0f" }}{{ end }}
            {{- with query "time()" }}&to={{ . | first | value | printf "%.0f" }}{{ end }}
            {{- print "&target=" (urlquery $labels.target) }}
            {{- with $labels.namespace }}&namespace={{ urlquery . }}{{ end }}
            {{- with $labels.pod }}&pod={{ urlquery . }}{{ end }}
            {{- with $labels.container }}&container={{ urlquery . }}{{ end }}
            {{- print "&thread=" (urlquery $labels.thread) }}

      - alert: TidprofThreadStarved
        expr: >-
          (thread:tidprof_runqueue_seconds:rate5m > 0.1)
          / (thread:tidprof_runqueue_seconds:rate5m + thread:tidprof_cpu_seconds:rate5m)
          > 0.3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Thread {{ $labels.thread }} of {{ $labels.target }} waits for a CPU for
            {{ $value | humanizePercentage }} of the time that it could run.
          profile: *profile_of_thread

      - alert: TidprofStacksCut
        expr: >-
          target:tidprof_cut_stacks:ratio_rate5m > 0.1
          and target:tidprof_stacks:rate5m > 1
        for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the stacks of {{ $labels.target }} stop short of
            their root. The flame graph gives the reasons.
          profile: >-
            {{ or $labels.profile_url (print "http://" $labels.instance) }}/profile
            {{- with query "time() - 600" }}?from={{ . | first | value | printf "%.0f" }}{{ end }}
            {{- with query "time()" }}&to={{ . | first | value | printf "%.0f" }}{{ end }}
            {{- print "&target=" (urlquery $labels.target) }}

      - alert: TidprofSamplesLost
        expr: >-
          instance:tidprof_samples_lost:rate5m
          / on (job, instance) group_left ()
          sum by (job, instance) (instance:tidprof_samples_lost:rate5m or target:tidprof_stacks:rate5m)
          > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The agent loses {{ $value | humanizePercentage }} of its samples. Lower its frequency,
            or give it more CPU time.
          profile: >-
            {{ or $labels.profile_url (print "http://" $labels.instance) }}/profile
            {{- with query "time() - 600" }}?from={{ . | first | value | printf "%.0f" }}{{ end }}
            {{- with query "time()" }}&to={{ . | first | value | printf "%.0f" }}{{ end }}

      - alert: TidprofConfigIgnored
        expr: tidprof_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent refused its changed config file, and would not start with it.

      - alert: TidprofDown
        expr: up{job="tidprof"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent does not answer.
