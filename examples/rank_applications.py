"""Scores 200 applications and ranks them: python examples/rank_applications.py

The applications are made up. After an edit of the criteria or of a few applications, only what changed is paid for.
"""

import random

from pydantic import BaseModel, Field

from troupeflow import Agent, Map, Sequential


class Score(BaseModel):
    applicant: int
    points: int = Field(ge=0, le=10)
    reason: str


def applications(_job: str) -> list[dict]:
    chance, skills = random.Random(0), ["Python", "SQL", "Rust", "teaching", "statistics"]
    return [{"applicant": n, "years": chance.randint(0, 15), "skills": chance.sample(skills, 2)} for n in range(200)]


def ranking(scores: list[Score]) -> list[Score]:
    return sorted(scores, key=lambda score: -score.points)[:5]


scorer = Agent("scorer", "Score this application for a data engineer's job, from 0 to 10.", output=Score)
flow = Sequential([applications, Map(scorer, on_failure="skip", name="scores"), ranking], name="hiring")

if __name__ == "__main__":
    run = flow.run("Data engineer", checkpointer="hiring.db", reuse=True)
    for score in run.output:
        print(f"Applicant {score.applicant}: {score.points} points. {score.reason}")
    for failure in run.workspace["scores"].details.get("failed", []):
        print(f"Not scored: applicant {failure['index']}, since {failure['error']}")
