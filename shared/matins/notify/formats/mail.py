"""A message as a mail: plain text, HTML and attachments."""

from collections.abc import Sequence
from datetime import UTC, datetime
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from functools import cache
from pathlib import Path

import jinja2

from matins.notify.formats.html import write_html
from matins.notify.formats.links import own_links
from matins.notify.formats.splitting import paragraphs
from matins.notify.formats.styles import Plain
from matins.notify.formats.writer import write
from matins.notify.parcel import Attachment, Parcel, title_of

_SUBJECT_CHARS = 150
# Not every relay takes 8-bit text.
_POLICY = SMTP.clone(cte_type="7bit")


def compose(
    parcel: Parcel, sender: Address, to: Sequence[Address], attached: Sequence[Attachment]
) -> EmailMessage:
    subject = title_of(parcel.body, _SUBJECT_CHARS)
    linked = [file for file in parcel.files if file not in attached]
    mail = EmailMessage(_POLICY)
    # "=?" starts an encoded word, which could hide a line break.
    mail["Subject"] = subject.replace("=?", "= ?")
    mail["From"], mail["To"], mail["Date"] = sender, to, datetime.now(UTC)
    mail["Message-ID"] = f"<{parcel.id}@{sender.domain}>"
    mail["Auto-Submitted"] = "auto-generated"  # No out-of-office replies.
    text = paragraphs(write(parcel.text, Plain()), own_links(parcel, Plain(), linked))
    mail.set_content(_encodable(text))
    mail.add_alternative(_encodable(_page(parcel, subject, linked)), subtype="html")
    for file in attached:
        maintype, subtype = file.safe_type.split("/")
        mail.add_attachment(file.read(), maintype, subtype, filename=file.safe_name)
    return mail


def _page(parcel: Parcel, subject: str, linked: Sequence[Attachment]) -> str:
    text, _, last_line = parcel.text.rpartition("\n\n")
    if not last_line.startswith(f"{parcel.body['job']} · ") or "\n" in last_line:
        text, last_line = parcel.text, ""
    return _template().render(
        parcel=parcel,
        subject=subject,
        content=write_html(text, for_mail=True),
        last_line=write(last_line, Plain()),
        linked=linked,
    )


@cache
def _template() -> jinja2.Template:
    source = Path(__file__).with_name("mail.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
