"""What really happened in a run, read from the database wherever it keeps a record."""

from soak.run import Run

_FACTS = """
select current_setting('server_version'), (select count(*) from leafwork.job),
  (select count(*) from leafwork.job where returned is not null), (select count(*) from written),
  (select count(*) from leafwork.failure), (select count(*) from leafwork.job where crash_count > 0),
  (select count(*) from leafwork.instance)
"""


def summarize(run: Run, seconds: float) -> str:
    [(version, jobs, grown, writes, failures, crashed, instances)] = run.server.rows(_FACTS)
    states = run.server.rows("select state::text, count(*) from leafwork.outcome group by 1 order by 2 desc")
    counts, logged = run.counts, run.server.times_logged
    lines = {
        "seed": f"{run.settings.seed}, on PostgreSQL {version}",
        "jobs": f"{jobs:,} from {len(run.submissions.expected):,} trees; {grown:,} returned a tree",
        "instances": f"{instances:,}",
        "endings": ", ".join(f"{count:,} {state}" for state, count in states),
        "attempts": f"{failures:,} failed; {crashed:,} jobs are marked as held by a lost worker",
        "writes": f"{writes:,}",
        "kills": f"{counts['worker kills']} of workers, {counts['supervisor kills']} of supervisors",
        "stops": f"{counts['worker stops']} of workers, {counts['supervisor stops']} of supervisors; "
        f"{counts['long stops']} longer than the lease",
        "crashes": f"{counts['crashes']}, with {logged('automatic recovery in progress')} recoveries logged "
        f"and {counts['enqueues in doubt']} enqueues cut off",
        "operator": ", ".join(f"{counts[n]:,} {n}" for n in ("cancels", "retries", "pauses", "resumes")),
        "deadlocks": f"{logged('ERROR:  deadlock detected')}",
        "time": f"{seconds:.0f} s",
    }
    return "\n".join(f"{name:<10} {text}" for name, text in lines.items())
