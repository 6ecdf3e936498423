package command

// releasedImage is the image that holds this very build, and the default of --image for manifests and inject.
// convert has no default, because there the flag turns on the rewriting of CSI volumes.
// Only the linker sets it: make release and make image do, and any other build leaves it empty.
var releasedImage string
