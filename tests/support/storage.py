"""StorageClasses, claims, and volumes whose folders a test can see."""

import json

# Every attempt leaves a line and a file. The first crashes, and the others wait for SIGTERM.
LEAVES_TRACES = """
trap 'echo "stopped in $OARLOCK_ATTEMPT"; touch stopped-$OARLOCK_ATTEMPT; exit 143' TERM
echo changed >> notes.txt
echo "began $OARLOCK_ATTEMPT as $(id -u)"
[ $OARLOCK_ATTEMPT != 0 ] || exit 1
sleep 600 & wait
"""


def storage_class(name, **fields):
    """The newest default wins."""
    annotations = {"storageclass.kubernetes.io/is-default-class": "true"}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": annotations},
        "provisioner": "kubernetes.io/no-provisioner",
        **fields,
    }


def claim(name, mode="ReadWriteMany", *, default=False, **spec):
    labels = {"oarlock/results": "default"} if default else {}
    spec |= {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def add_volume(tenant, name, mode, **spec):
    spec |= {"accessModes": [mode], "capacity": {"storage": "20Gi"}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
    tenant.kubectl("create", "-f", "-", input=json.dumps(volume | {"spec": spec}))


def shared_claim(tenant, folder, name="shared", default=True):
    """A claim on `folder`, in which every user may write, as on a usual NFS export."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)
    volume = f"{tenant.namespace}-{name}"
    add_volume(tenant, volume, "ReadWriteMany", hostPath={"path": str(folder)})
    tenant.create(claim(name, default=default, volumeName=volume, storageClassName=""))
    return folder
