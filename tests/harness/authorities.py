"""Trusting a certificate authority as a machine's administrator would."""

import subprocess

import trustme


def trusted_by_openssl(certificate, folder):
    """Variables that name its folder, which OpenSSL reads beside a bundle and httpx does not."""
    folder.mkdir()
    (folder / "ca.pem").write_bytes(certificate)
    subprocess.run(["openssl", "rehash", folder], check=True)
    trustme.CA().cert_pem.write_to_path(folder / "bundle")
    return {"SSL_CERT_FILE": str(folder / "bundle"), "SSL_CERT_DIR": str(folder)}
