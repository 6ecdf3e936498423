package command

// releasedImage is the image that holds this very build, and the default of every --image flag.
// Only the linker sets it: make release and make image do, and any other build leaves it empty.
var releasedImage string
