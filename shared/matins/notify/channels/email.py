"""Mail, through an SMTP server."""

import smtplib
import time
from contextlib import closing, suppress
from email.message import EmailMessage

from matins.definitions.channels import Channel
from matins.definitions.mail import SmtpServer, mailbox
from matins.notify.channels.base import Kind, SendError
from matins.notify.formats.mail import compose
from matins.notify.parcel import Parcel, Payload
from matins.tls import tls_context

# A third more once encoded, which is still under the 20 MB that most servers take.
_MOST_ATTACHED = 10 * 2**20
# These are about the login, not the message. A password may be in the middle of a rotation.
_LOGIN_CODES = (530, 534, 535, 538)


class _ContentRefused(SendError):
    pass


def _send(channel: Channel, parcel: Parcel, payload: Payload) -> None:
    sender, to = mailbox(channel.sender or ""), [*map(mailbox, channel.recipients)]
    attached = parcel.files_within(_MOST_ATTACHED)
    try:
        _deliver(channel, compose(parcel, sender, to, attached))
    except _ContentRefused as refusal:
        if not (attached and refusal.permanent):
            raise
        # A file that is too large, or of a banned type, must not cost the message.
        _deliver(channel, compose(parcel, sender, to, []))


def _deliver(channel: Channel, mail: EmailMessage) -> None:
    server = SmtpServer.parse(channel.url, channel.secret)
    sender = mail["From"].addresses[0]
    try:
        with closing(_connect(server, sender.domain, channel.timeout.total_seconds())) as smtp:
            _log_in(smtp, server)
            _transfer(smtp, sender.addr_spec, [to.addr_spec for to in mail["To"].addresses], mail)
            with suppress(OSError):  # The server has the message.
                smtp.quit()
    except smtplib.SMTPResponseException as error:  # The greeting, STARTTLS or the login.
        said = _reply(error.smtp_code, error.smtp_error)
        raise SendError(said.replace(server.password, "…") if server.password else said) from None


def _connect(server: SmtpServer, name: str, timeout: float) -> smtplib.SMTP:
    deadline = time.monotonic() + timeout

    class Client(smtplib.SMTP):
        def getreply(self) -> tuple[int, bytes]:
            """The timeout is for the whole conversation."""
            if self.sock:
                self.sock.settimeout(max(deadline - time.monotonic(), 0.001))
            return super().getreply()

    class TlsClient(Client, smtplib.SMTP_SSL):
        pass

    if server.tls == "implicit":
        return TlsClient(server.host, server.port, name, timeout=timeout, context=tls_context())
    return Client(server.host, server.port, name, timeout=timeout)


def _log_in(smtp: smtplib.SMTP, server: SmtpServer) -> None:
    smtp.ehlo_or_helo_if_needed()
    if server.tls == "starttls" and smtp.has_extn("starttls"):
        smtp.starttls(context=tls_context())
        smtp.ehlo_or_helo_if_needed()
    elif server.user and server.tls != "implicit":
        raise SendError(
            f"{server.host} offers no STARTTLS, so the password was not sent; "
            "use the server's port for STARTTLS, or smtps://"
        )
    if server.user:
        smtp.login(server.user, server.password)


def _transfer(smtp: smtplib.SMTP, sender: str, to: list[str], mail: EmailMessage) -> None:
    code, said = smtp.mail(sender)
    if code != 250:
        raise SendError(f"{sender}: {_reply(code, said)}", permanent=_is_final(code))
    replies = {address: smtp.rcpt(address) for address in to}
    refused = {address: reply for address, reply in replies.items() if reply[0] not in (250, 251)}
    why = "; ".join(f"{address}: {_reply(*reply)}" for address, reply in refused.items())
    if not all(_is_final(code) for code, _ in refused.values()):
        raise SendError(why)  # Before the text is sent, or each retry would repeat it to the rest.
    if len(refused) == len(replies):
        raise SendError(why, permanent=True)
    code, said = smtp.data(mail.as_bytes())
    if code != 250:
        raise _ContentRefused(_reply(code, said), permanent=_is_final(code))
    if refused:
        raise SendError(f"sent to all but {why}", permanent=True)


def _is_final(code: int) -> bool:
    return code >= 500 and code not in _LOGIN_CODES


def _reply(code: int, said: bytes | str) -> str:
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    return f"SMTP {code}: {' '.join(text.split())}"


# The mail is composed as it is sent, so that files are read only then.
KIND = Kind(lambda channel, parcel: [{}], _send)
