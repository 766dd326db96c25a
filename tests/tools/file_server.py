"""Serves a folder by FTP or SFTP: file_server.py PROTOCOL HOST PORT FOLDER [no-rename]"""

import asyncio
import sys

USER, PASSWORD = "user", "hush"


def serve_ftp(host, port, folder, may_rename):
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    FTPHandler.authorizer = DummyAuthorizer()
    FTPHandler.authorizer.add_user(USER, PASSWORD, folder, "elradmwf" if may_rename else "elradmw")
    FTPHandler.auth_failed_timeout = 0
    FTPServer((host, port), FTPHandler).serve_forever()


async def serve_sftp(host, port, folder, may_rename):
    import asyncssh

    class Login(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, user, password):
            return (user, password) == (USER, PASSWORD)

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=folder.encode())

        def rename(self, old, new):
            if not may_rename:
                raise asyncssh.SFTPPermissionDenied("No renaming")
            return super().rename(old, new)

    key = asyncssh.generate_private_key("ssh-ed25519")
    server = await asyncssh.listen(
        host, port, server_factory=Login, server_host_keys=[key], sftp_factory=Files
    )
    await server.wait_closed()


if __name__ == "__main__":
    protocol, host, port, folder, *options = sys.argv[1:]
    if protocol == "ftp":
        serve_ftp(host, int(port), folder, "no-rename" not in options)
    else:
        asyncio.run(serve_sftp(host, int(port), folder, "no-rename" not in options))
