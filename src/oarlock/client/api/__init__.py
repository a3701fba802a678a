"""The synchronous API that `oarlock` exports."""
