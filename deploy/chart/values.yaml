# The operator's image, built from the Dockerfile. Required.
image: ""
imagePullSecrets: []

# Manage only these kinds, by their title in lower case, such as pytorchjob.
# With none, every kind of kubeflow.org/v1.
enableScheme: []
# Manage these too, in place of their own controllers, such as volcanojob.
addScheme: []
# volcano, or the name of a scheduler-plugins scheduler.
gangSchedulerName: ""
# Further flags of `oarlock operator`, such as --pytorch-init-container-image=MIRROR/alpine.
args: []

# CRDs are upgraded with the release, and kept when it is uninstalled: deleting one deletes its jobs.
# Helm refuses a CRD that is somebody else's, unless it is run with --take-ownership.
installCRDs: true
# Let holders of Kubernetes' own roles admin, edit and view use training jobs.
aggregateRoles: false

replicas: 2
resources: {}
env: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
