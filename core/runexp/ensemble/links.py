"""Carrying the members' links through a vote."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from runexp.records import Example, LinkCandidate, LinkDetails, Span, SpanKey


def with_voted_links(
    voted: Example, copies: Sequence[Example], weights: Sequence[float]
) -> Example:
    """Give each span the link that has most weight among the members' copies of the record."""
    ballots: dict[SpanKey, list[tuple[Span, float]]] = defaultdict(list)
    for copy, weight in zip(copies, weights, strict=True):
        for span in copy.spans or ():
            if span.link or span.link_details:
                ballots[span.key] += [(span, weight)] if weight else []
    if not ballots:
        return voted
    spans = tuple(_with_link(span, ballots[span.key]) for span in voted.spans or ())
    # What a member inferred holds only if the vote kept the links that it was inferred from.
    links = _links(spans)
    inferred = next((copy.inferred for copy in copies if _links(copy.spans or ()) == links), ())
    review = next((copy.link_review for copy in copies if copy.link_review), None)
    return replace(voted, spans=spans, inferred=inferred, link_review=review)


def _with_link(span: Span, ballots: Sequence[tuple[Span, float]]) -> Span:
    support: dict[str, float] = defaultdict(float)
    for given, weight in ballots:
        if given.link:
            support[given.link] += weight
    best = [link for link in support if support[link] == max(support.values())]
    if len(best) > 1:
        names = {given.link: given.link_name for given, _ in ballots}
        tied = tuple(LinkCandidate(link, names[link]) for link in sorted(best))
        return replace(span, link_details=LinkDetails(candidates=tied))
    winner = next((given for given, _ in ballots if not best or given.link == best[0]), span)
    return replace(span, link=winner.link, link_details=winner.link_details)


def _links(spans: Sequence[Span]) -> set[str]:
    return {span.link for span in spans if span.link}
