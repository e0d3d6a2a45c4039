"""A mail server that wants TLS and a login. It prints its port and each mail, until its input closes."""

import asyncio
import email
import logging
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult


class Mailboxes:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 log in first"
        if address.startswith("left@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 ok"

    async def handle_DATA(self, server, session, envelope):
        subject = email.message_from_bytes(envelope.content)["Subject"]
        print(f"{' '.join(envelope.rcpt_tos)}: {subject}", flush=True)
        return "250 queued"


def check_login(server, session, envelope, mechanism, login):
    return AuthResult(success=login == (b"u1", "pass wörd".encode()), handled=False)


async def main():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("certificate.pem", "key.pem")
    starts_plain = sys.argv[1] == "starttls"

    def converse():
        return SMTP(
            Mailboxes(),
            hostname="mail.example.org",
            enable_SMTPUTF8=True,
            authenticator=check_login,
            tls_context=tls if starts_plain else None,
            require_starttls=starts_plain,
            auth_require_tls=starts_plain,
        )

    loop = asyncio.get_running_loop()
    server = await loop.create_server(converse, "127.0.0.1", 0, ssl=None if starts_plain else tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


# The tests fail handshakes and logins on purpose.
logging.disable()
sys.stdout.reconfigure(encoding="utf-8")
asyncio.run(main())
