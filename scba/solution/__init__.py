"""One Hamiltonian in the user's units: its spectra, band, plots and files."""
