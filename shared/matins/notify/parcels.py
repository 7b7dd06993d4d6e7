"""A stored message as one channel gets it: with its links and its files."""

from functools import partial

from matins.app_context import AppContext
from matins.db.execution import files
from matins.db.system.outbox import Delivery
from matins.db.workflow import questions
from matins.definitions import ladder
from matins.definitions.channels import Channel
from matins.notify.findings import wording
from matins.notify.links import LASTS, FileLink, FindingsLink, Link, QuestionLink, url_of
from matins.notify.parcel import Action, Attachment, Parcel


def parcel_for(app: AppContext, delivery: Delivery, channel: Channel) -> Parcel:
    expires = int((delivery.created_at + LASTS).timestamp())
    links = _answers(app, delivery, channel, expires) | _on_findings(delivery, channel, expires)
    urls = {verb: url for verb, link in links.items() if (url := url_of(app.settings, link))}
    stored = (files.get(app.db, each["id"]) for each in delivery.body.get("files", ()))
    attachments = (
        Attachment(
            *(file.name, file.content_type, file.size),
            url=url_of(app.settings, FileLink(file.id, expires)),
            read=partial(files.content, app.db, file.id),
        )
        for file in stored
        if file
    )
    return Parcel(
        delivery.id,
        delivery.body | {f"{verb}_url": url for verb, url in urls.items()},
        delivery.text,
        tuple(Action(verb.capitalize(), url) for verb, url in urls.items()),
        tuple(attachments),
    )


def _answers(app: AppContext, it: Delivery, channel: Channel, expires: int) -> dict[str, Link]:
    """Where only some may answer, only a channel that one of them reads alone gets any."""
    id = it.body.get("question")
    if not (question := id and questions.get(app.db, id)):
        return {}
    approvers = ladder.approvers(question.asking, it.created_at - question.asked_at)
    if not ladder.may_answer(channel.person, approvers):
        return {}
    return {
        verb: QuestionLink(question.id, verb == "approve", it.channel, channel.person, expires)
        for verb in ("approve", "reject")
    }


def _on_findings(it: Delivery, channel: Channel, expires: int) -> dict[str, Link]:
    if all(each["state"] == "resolved" for each in wording.about(it.body)):
        return {}
    return {
        verb: FindingsLink(it.message, verb == "mute", it.channel, channel.person, expires)
        for verb in ("acknowledge", "mute")
    }
