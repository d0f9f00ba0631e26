"""Every way in: finding inputs, and decoding images, PDFs and video."""
