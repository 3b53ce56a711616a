"""Decides which file, camera and site something is. Every import, device and phone upload passes through here.

- `files`: a file is its content hash, then its picture hash. Names and times only match records that have neither.
- `cameras`: a camera is what the user declares, then its serial number, then its directory.
- `placement`: a camera's events belong to the deployment that a user or a field sheet declares for it.
"""
