"""Collection access, credentials, permissions, invitations and sign-in links."""
