groups:
  - name: cachewright
    rules:
      - alert: CacheServesStaleEntries
        expr: increase(cachewright_stale_total[15m]) > 0
        annotations:
          summary: "Something writes to the store of {{ $labels.cache }} without telling the cache."
      - alert: CacheCannotHearInvalidations
        expr: cachewright_local_bypassed == 1
        for: 1m
        annotations:
          summary: "{{ $labels.cache }} bypasses its in-process tier."
      - alert: CacheBreakerOpen
        expr: cachewright_breaker_open == 1
        for: 1m
        annotations:
          summary: "The {{ $labels.server }} of {{ $labels.cache }} does not answer."
      - alert: SharedTierIsFull
        expr: cachewright_remote_full == 1
        for: 5m
        annotations:
          summary: "The shared tier of {{ $labels.cache }} has no room for new values."
      - alert: CacheRefusesLoads
        expr: rate(cachewright_loads_refused_total[5m]) > 0
        annotations:
          summary: "The load limit of {{ $labels.cache }} turns callers away."
      - alert: CacheErrors
        expr: rate(cachewright_errors_total[5m]) > 0.1
        for: 10m
        annotations:
          summary: "{{ $labels.cache }} has {{ $labels.kind }} errors."
      - alert: CacheLoadsAreSlow
        expr: histogram_quantile(0.99, rate(cachewright_duration_seconds_bucket{call="load"}[5m])) > 1
        for: 10m
        annotations:
          summary: "One load in a hundred of {{ $labels.cache }} takes over a second."
      - alert: WriteBehindIsBehind
        expr: cachewright_backlog_age_seconds > 60
        annotations:
          summary: "{{ $labels.cache }} holds a change that the store has lacked for a minute."
      - alert: WriteBehindHasDeadLetters
        expr: cachewright_dead_letters > 0
        annotations:
          summary: "The store rejected rows of {{ $labels.cache }}: see cachewright journal list."
      - alert: CdcIsBehind
        expr: cachewright_cdc_lag_seconds > 30
        for: 2m
        annotations:
          summary: "{{ $labels.consumer }} lags, so entries may be stale."
      - alert: CdcKeepsFailing
        expr: rate(cachewright_cdc_errors_total[2m]) > 0
        for: 5m
        annotations:
          summary: "{{ $labels.consumer }} cannot reach its source or Redis."
      - alert: CdcKeepsClearing
        expr: increase(cachewright_cdc_clears_total[15m]) > 10
        annotations:
          summary: "{{ $labels.consumer }} clears caches again and again; its log says why."
