-- For each probe: its events, its tasks, the sum of the values returned, and whether its times are times.
SELECT probe, count(*), count(DISTINCT task), sum(args.value), bool_and(year(time::TIMESTAMP) > 2000)
FROM 'events.jsonl'
WHERE type = 'event'
GROUP BY probe
ORDER BY probe
